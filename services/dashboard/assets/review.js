// @ts-check
// Comments on a diff's lines. They are kept in the browser until they are sent, all together.

/** @typedef {{file: string, line: number, old: boolean, code: string, text: string}} Remark */

function storageKey() {
  const run = document.getElementById("feedback")?.dataset.run;
  return run && `comments-${run}`;
}

/** @returns {Remark[]} */
function load() {
  return JSON.parse(localStorage.getItem(storageKey() ?? "") ?? "[]");
}

/**
 * @param {Remark} one
 * @param {Remark} other
 */
function isSamePlace(one, other) {
  return one.file === other.file && one.line === other.line && one.old === other.old;
}

/** @param {Remark} remark One with no text is removed. */
function save(remark) {
  const all = [...load().filter((it) => !isSamePlace(it, remark)), remark].filter((it) => it.text.trim());
  localStorage.setItem(storageKey() ?? "", JSON.stringify(all));
  showPending();
}

/** Some may be on lines that this view does not draw. */
function showPending() {
  const places = load().map((it) => `${it.file}:${it.line}`);
  document.getElementById("pending")?.replaceChildren(places.length ? `With comments at ${places.join(", ")}` : "");
}

/**
 * @param {HTMLElement} number
 * @returns {Remark}
 */
function remarkAt(number) {
  let cell = number.parentElement?.nextElementSibling;
  const own = { line: Number(number.dataset.line), old: "old" in number.dataset };
  // An unchanged line has one comment, whichever of its numbers is clicked.
  const twin = number.closest("tr")?.querySelector("th.same [data-line]:not([data-old])");
  const place = twin instanceof HTMLElement ? { line: Number(twin.dataset.line), old: false } : own;
  while (cell && cell.tagName !== "TD") cell = cell.nextElementSibling;
  const file = number.closest("[data-file]")?.getAttribute("data-file") ?? "";
  return { file, ...place, code: cell?.textContent ?? "", text: "" };
}

/**
 * Gives the field under a line, which it makes if there is none.
 * @param {HTMLElement} number
 */
function fieldAt(number) {
  const place = remarkAt(number);
  const id = `comment-${place.old}-${place.line}-${place.file}`;
  const known = document.getElementById(id);
  if (known) return known;
  const line = /** @type {HTMLTableRowElement} */ (number.closest("tr"));
  const row = document.createElement("tr");
  const field = Object.assign(document.createElement("textarea"), { id, rows: 2, placeholder: "What should change here?" });
  field.ariaLabel = `Your comment on line ${place.line}`;
  field.value = load().find((it) => isSamePlace(it, place))?.text ?? "";
  field.addEventListener("input", () => save({ ...place, text: field.value }));
  field.addEventListener("blur", () => field.value.trim() || row.remove());
  row.className = "comment";
  Object.assign(row.insertCell(), { colSpan: line.cells.length }).append(field);
  line.after(row);
  return field;
}

addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement && target.dataset.line && storageKey())) return;
  fieldAt(target).focus();
  fieldAt(target).scrollIntoView({ block: "nearest" });
});
addEventListener("formdata", (event) => {
  const isFeedback = event.target instanceof HTMLElement && event.target.id === "feedback";
  if (isFeedback) event.formData.set("comments", JSON.stringify(load()));
}, true);
addEventListener("sent", ({ target }) => {
  if (target instanceof HTMLElement && target.id === "feedback") localStorage.removeItem(storageKey() ?? "");
});

const saved = storageKey() ? load() : [];
for (const number of saved.length ? document.querySelectorAll("[data-line]") : []) {
  if (number instanceof HTMLElement && saved.some((it) => isSamePlace(it, remarkAt(number)))) fieldAt(number);
}
showPending();
