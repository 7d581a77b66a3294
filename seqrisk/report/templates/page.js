// A term is a tag if some row has that tag, and otherwise a whole word in any case. One tag may be
// on either side of the arrow; two are the tagger's and the likely one, in that order.
const filter = document.querySelector("#doubts .filter");
if (filter) {
  const rows = [...document.querySelectorAll("#doubts li")].map((element) => ({
    element,
    words: element.firstElementChild.textContent.toLowerCase().split(/\s+/),
    tags: [...element.querySelectorAll(".tag")].map((tag) => tag.textContent.split(" (")[0]),
  }));
  const known = new Set(rows.flatMap((row) => row.tags));
  const isWord = (term) => rows.some((row) => row.words.includes(term.toLowerCase()));

  // Entities are listed by type, so B-PER means PER. Lower case will do where it is no word.
  const tagOf = (term) =>
    [term, term.replace(/^[BIESLU]-/, ""), isWord(term) ? term : term.toUpperCase()].find((tag) =>
      known.has(tag),
    );

  const [input, count] = filter.children;
  const update = () => {
    const terms = input.value.split(/\s+|->|→/).filter(Boolean);
    const tags = terms.map(tagOf).filter(Boolean);
    const words = terms.filter((term) => !tagOf(term)).map((term) => term.toLowerCase());
    for (const row of rows) {
      const hasTags = tags.every((tag, i) => (tags[1] ? row.tags[i] === tag : row.tags.includes(tag)));
      row.element.hidden = !(hasTags && words.every((word) => row.words.includes(word)));
    }
    count.value = `${rows.filter((row) => !row.element.hidden).length} of ${rows.length}`;
  };
  input.addEventListener("input", update);
  filter.hidden = false;
  update();
}
