// An answer is {spans, done}, and a span is [first word, one past the last, label's name].
// Entities, tagged sentences and single tokens differ only in which spans may be made.
const $ = (id) => document.getElementById(id);
const request = JSON.parse($("request").textContent);
const { items, labels, mode } = request;
const MARKS = { ltr: "\u200e", rtl: "\u200f" };
const LETTERS = 26;
const PAUSE = 1500; // Milliseconds after which a digit starts a new number.
const GLANCE = 400; // A click that comes sooner after an answer is the rest of a double click.

let answers = {}; // By item; one that has not been touched has none.
let at = 0; // The item on show, or items.length once all are done.
let selection = null; // {anchor, head, pressed}: its two ends, and the word that a pointer began at.
let digits = { text: "", time: 0 };
let answered = -Infinity; // When a click last answered an item.
const edits = { undo: [], redo: [] };

const answer = (index = at) => answers[index] ?? { spans: items[index].spans, done: false };
const spanAt = (word, index = at) => answer(index).spans.find(([a, b]) => a <= word && word < b);
const labelOf = (name) => labels.find((label) => label.name === name);
const accepted = () => items.filter((_, index) => answer(index).done).length;
const range = () => [
  Math.min(selection.anchor, selection.head),
  Math.max(selection.anchor, selection.head) + 1,
];

// Saving

function restore() {
  try {
    ({ answers, at } = JSON.parse(localStorage.getItem(request.storage)) ?? { answers, at });
  } catch {
    $("unsaved").hidden = false;
  }
  for (const given of Object.values(answers)) given?.spans.forEach((span) => addLabel(span[2]));
  go(at);
}

function save() {
  try {
    localStorage.setItem(request.storage, JSON.stringify({ answers, at }));
  } catch {
    $("unsaved").hidden = false;
  }
}

// The column `new` marks the labels that were added here, which are otherwise taken for slips.
function download() {
  const column = request.header.indexOf("tag");
  const hasNew = labels.some((label) => label.isNew);
  const rows = items.flatMap((item, index) =>
    item.rows.map((row, r) => {
      const word = item.asked[r];
      const span = answer(index).done && spanAt(word, index);
      const label = span && labelOf(span[2]);
      const tag = span ? label.cells[word === span[0] ? 0 : 1] : answer(index).done ? "O" : "";
      const cells = row.map((cell, c) => (c === column ? tag : cell));
      return hasNew ? [...cells, label?.isNew ? "x" : ""] : cells;
    }),
  );
  const header = hasNew ? [...request.header, "new"] : request.header;
  const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
  const lines = [header, ...rows].map((row) => `${row.map(quoted).join(",")}\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: request.download }).click();
  if (!accepted()) return "That file has no answers yet: only accepted items are in it.";
}

// Editing

function edit(change) {
  edits.undo.push({ index: at, before: answers[at], selection });
  edits.redo = [];
  answers[at] = { ...answer(), ...change };
  save();
}

function takeBack(from, to) {
  const { index, before, selection: then, shown = index } = from.pop();
  to.push({ index, before: answers[index], selection, shown: at });
  answers[index] = before;
  go(shown);
  selection = then;
  save();
}

function go(index) {
  at = index;
  selection = null;
  if (mode === "token" && items[at]) select(items[at].asked[0]);
}

function turn(step) {
  go(at + step);
  save();
}

function select(anchor, head = anchor, pressed = undefined) {
  const within = (word) => Math.max(0, Math.min(items[at].words.length - 1, word));
  selection = { anchor: within(mode === "entities" ? anchor : head), head: within(head), pressed };
}

function move(step, extend) {
  if (!selection) return select(step > 0 ? 0 : Infinity);
  const head = selection.head + step;
  select(extend ? selection.anchor : head, head);
}

function selectEntity(step) {
  const spans = [...answer().spans].sort((a, b) => step * (a[0] - b[0]));
  const span = spans.find(([a]) => !selection || step * (a - range()[0]) > 0) ?? spans[0];
  if (span) select(span[0], span[1] - 1);
}

function typeDigit(digit, time) {
  const longer = digits.text + digit;
  const fits = time - digits.time < PAUSE && +longer <= items[at].words.length;
  digits = { text: fits ? longer : digit, time };
  select(digits.text - 1);
}

// Gives the selected words a label, or none. It returns a complaint, as `accept` does.
function mark(label) {
  if (!selection) return "Select some words first.";
  const [start, end] = range();
  const others = answer().spans.filter(([a, b]) => b <= start || end <= a);
  edit({ spans: label === undefined ? others : [...others, [start, end, label]] });
  selection = { ...selection, pressed: undefined };
  if (mode === "tags") move(1);
  if (mode === "token") advance();
}

function accept() {
  if (!items[at]) return download();
  const lacking = mode === "entities" ? undefined : items[at].asked.find((word) => !spanAt(word));
  if (lacking !== undefined) {
    select(lacking);
    return "The selected word has no tag yet.";
  }
  edit({});
  advance();
}

function advance() {
  if (!Object.values(answers).some((other) => other?.done)) $("help").open = false;
  answers[at].done = true;
  const open = [...items.keys()].filter((index) => !answer(index).done);
  go(open.find((index) => index > at) ?? open[0] ?? items.length);
  save();
}

// Drawing

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function colour(target, name) {
  target.style.setProperty("--hue", (45 + 137.5 * labels.indexOf(labelOf(name))) % 360);
}

function wordElement(text, word) {
  const span = spanAt(word);
  const shown = element("span", { className: "word" }, element("bdi", {}, text));
  shown.dataset.number = word + 1;
  shown.dir = items[at].directions[span?.[0] ?? word] || items[at].direction; // For its corners.
  shown.classList.toggle("selected", !!selection && range()[0] <= word && word < range()[1]);
  if (span) {
    shown.classList.add("labelled");
    shown.classList.toggle("first", word === span[0]);
    shown.classList.toggle("last", word === span[1] - 1);
    if (word === span[0]) shown.dataset.label = span[2];
    colour(shown, span[2]);
  }
  return shown;
}

function drawItem(item) {
  const dir = item.direction;
  $("place").textContent = `Item ${at + 1}${answer().done ? ", accepted" : ""}`;
  $("item").classList.toggle("done", answer().done);
  $("document").textContent = item.document;
  const lines = (texts) => texts.map((text) => element("p", { dir }, text));
  $("before").replaceChildren(element("div", {}, ...lines(item.before)));
  $("after").replaceChildren(...lines(item.after));
  // A box has no direction of its own, so marks keep a name in another script in its order.
  const marks = item.directions.map((direction) => MARKS[direction] ?? "");
  $("sentence").dir = dir;
  $("sentence").replaceChildren(
    ...item.words.flatMap((text, word) => [marks[word], wordElement(text, word), marks[word]]),
  );
}

function draw(complaint) {
  const done = items.map((_, index) => answer(index).done);
  const count = accepted();
  const gap = done.slice(0, at).indexOf(false);
  $("count").textContent = `${count} of ${items.length}`;
  Object.assign(document.querySelector("progress"), { max: items.length, value: count });
  $("status").textContent =
    complaint ?? (gap < 0 ? "" : `Item ${gap + 1} is not accepted yet. Gaps bias the result.`);
  $("item").hidden = $("labels").hidden = !items[at];
  $("end").hidden = !!items[at];
  $("accept").firstChild.textContent = items[at] ? "Accept" : "Download";
  $("back").disabled = at === 0;
  $("forward").disabled = !items[at] || !answer().done; // The only way past an item is to answer.
  $("undo").disabled = !edits.undo.length;
  $("redo").disabled = !edits.redo.length;
  if ($("deselect")) $("deselect").disabled = !selection;
  $("download").firstChild.textContent = `Download ${count} answer${count === 1 ? "" : "s"}`;
  if (items[at]) drawItem(items[at]);
}

function act(action) {
  draw(action());
  (document.querySelector(".selected") ?? $("sentence")).scrollIntoView({ block: "nearest" });
}

// Labels

function labelButton({ name, key }) {
  const hint = key ? [" ", element("kbd", {}, key)] : [];
  const button = element("button", {}, element("bdi", {}, name), ...hint);
  colour(button, name);
  onClick(button, () => mark(name));
  $("other").before(button);
}

function addLabel(name) {
  if (labelOf(name)) return;
  const guarded = /^[=+\-@]/.test(name) ? `'${name}` : name; // Or a spreadsheet would run it.
  const cells = mode === "entities" ? [`B-${name}`, `I-${name}`] : [guarded, guarded];
  labels.push({ name, key: "", cells, isNew: true });
  labelButton(labels.at(-1));
}

function typedName() {
  const typed = $("search").value.trim().replace(/\s+/g, "_");
  const name = mode === "entities" ? typed.replace(/^[BI]-/i, "") : typed;
  return labels.every((label) => label.name === label.name.toUpperCase()) ? name.toUpperCase() : name;
}

// Shows the labels that match the search, and returns the index of the best.
function filterLabels() {
  const wanted = typedName().toLowerCase();
  const names = labels.map(({ name }) => name.toLowerCase());
  names.forEach((name, i) => ($("labels").children[i].hidden = !name.includes(wanted)));
  $("other").hidden = !!wanted;
  $("add").hidden = !wanted || names.includes(wanted) || (mode === "entities" && wanted === "o");
  $("add").textContent = `Add ${typedName()} as a new label`;
  const tests = [(n) => n === wanted, (n) => n.startsWith(wanted), (n) => n.includes(wanted)];
  return tests.map((test) => names.findIndex(test)).find((i) => i >= 0);
}

function showSearch(shown, value = "") {
  Object.assign($("search"), { value, hidden: !shown && labels.length <= LETTERS });
  filterLabels();
  $(shown ? "search" : "sentence").focus({ preventScroll: true });
}

// Keys, pointers and buttons

function letterOf(event) {
  // On a Hebrew or a Russian layout, the key's place stands in for the Latin letter.
  const letter = /^[a-z]$/i.test(event.key) ? event.key : event.code.replace(/^Key/, "");
  return letter.toLowerCase();
}

function actionFor(event) {
  const click = (id) => () => $(id).click();
  if (event.ctrlKey || event.metaKey) {
    const z = click(event.shiftKey ? "redo" : "undo");
    return { z, y: click("redo"), s: download }[letterOf(event)];
  }
  const always = { Enter: accept, PageUp: click("back"), PageDown: click("forward") }[event.key];
  if (always || !items[at] || event.altKey) return always;
  // A capital, or a letter that no label has, starts a label's name. The rest of it must not be
  // taken for answers.
  const isCapital = /^\p{Lu}$/u.test(event.key) && !event.getModifierState("CapsLock");
  const label = labels.find(({ key }) => key && key === letterOf(event));
  if (label && !isCapital) return () => mark(label.name);
  if (/^\p{L}$/u.test(event.key)) return () => showSearch(true, event.key);
  if (event.key === "/") return () => showSearch(true);
  if (mode === "token") return undefined;
  if (/^\d$/.test(event.key)) return () => typeDigit(event.key, event.timeStamp);
  const forward = items[at].direction === "rtl" ? -1 : 1;
  const forEntities = {
    ArrowDown: () => selectEntity(1),
    ArrowUp: () => selectEntity(-1),
    Delete: () => mark(),
    Backspace: () => mark(),
  };
  return {
    ArrowRight: () => move(forward, event.shiftKey),
    ArrowLeft: () => move(-forward, event.shiftKey),
    " ": () => move(1, true),
    Escape: () => go(at),
    ...(mode === "entities" && forEntities),
  }[event.key];
}

document.addEventListener("keydown", (event) => {
  const isOwn = event.target.matches("button, summary") && ["Enter", " "].includes(event.key);
  const action = isOwn || event.target === $("search") ? undefined : actionFor(event);
  if (!/^(\d|Shift)$/.test(event.key)) digits.text = "";
  if (!action) return;
  event.preventDefault();
  // A key that is held down may move the selection, but must not answer unseen items.
  if (!event.repeat || /^(Arrow| )/.test(event.key)) act(action);
});

$("search").addEventListener("input", filterLabels);
$("search").addEventListener("keydown", (event) => {
  if (event.key === "Escape") showSearch(false);
  if (event.key !== "Enter" || event.isComposing || !typedName()) return;
  event.preventDefault();
  const label = filterLabels();
  if (label === undefined) $("add").focus(); // It takes a second Enter, since this may be a slip.
  else $("labels").children[label].click();
});

// After a click on the help, Enter and Space are for the sentence again.
$("help").addEventListener("click", ({ detail }) => detail && showSearch(false));

function onWord(type, action) {
  $("sentence").addEventListener(type, (event) => {
    const word = event.target.closest(".word")?.dataset.number - 1;
    if (word >= 0 && mode !== "token") action(word, event);
  });
}

// A press selects a word, or the entity that it is in. Going on to another word, by dragging, with
// Shift or with a second tap, selects exactly the words from the one to the other.
function press(word, extend) {
  const [start, end] = spanAt(word) ?? [word, word + 1];
  const from = selection?.pressed ?? selection?.anchor;
  act(() => (extend && selection ? select(from, word) : select(start, end - 1, word)));
}

onWord("pointerdown", (word, { pointerType, shiftKey }) => {
  if (pointerType === "mouse") press(word, shiftKey);
});
onWord("pointermove", (word, { pointerType, buttons }) => {
  const stays = word === (selection?.pressed ?? selection?.head);
  if (pointerType === "mouse" && buttons === 1 && !stays) press(word, true);
});
onWord("pointerup", (word, { pointerType }) => {
  if (pointerType !== "mouse") press(word, mode === "entities" && selection?.pressed >= 0);
});

// The second click of a double click or tap must not answer what the first has brought into view.
function onClick(button, action) {
  button?.addEventListener("click", ({ detail, timeStamp }) => {
    const [name, before] = [typedName(), at];
    showSearch(false); // Enter is for the sentence again, and not for this button.
    const isAnswer = detail > 0 && button.matches("#labels button, #accept");
    if (isAnswer && (detail > 1 || timeStamp - answered < GLANCE)) return;
    act(() => action(name));
    if (isAnswer && at !== before) answered = timeStamp;
  });
}

labels.forEach(labelButton);
const buttons = {
  accept,
  download,
  back: () => turn(-1),
  forward: () => turn(1),
  undo: () => takeBack(edits.undo, edits.redo),
  redo: () => takeBack(edits.redo, edits.undo),
  remove: () => mark(),
  deselect: () => go(at),
  add: (name) => addLabel(name) ?? mark(name),
  other: () => showSearch(true),
};
for (const [id, action] of Object.entries(buttons)) onClick($(id), action);
addEventListener("storage", ({ key }) => key === request.storage && act(restore)); // Another tab.

act(() => {
  restore();
  $("help").open = !Object.keys(answers).length;
});
showSearch(false);
