const filter = document.querySelector("#doubts .filter");
if (filter) {
  const rows = [...document.querySelectorAll("#doubts li")];
  const [input, count] = filter.children;
  const update = () => {
    const terms = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden = !terms.every((term) => text.includes(term));
    }
    count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  };
  input.addEventListener("input", update);
  filter.hidden = false;
  update();
}
