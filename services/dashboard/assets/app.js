// @ts-check
// The server draws every page. This keeps one live, and sends its forms.

const root = document.documentElement;
const dark = matchMedia("(prefers-color-scheme: dark)");
root.dataset.theme = localStorage.getItem("theme") ?? "";

/** @type {EventSource | undefined} */
let source;
let toastTimer = 0;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes `old` like `fresh` in place, so that focus, scrolling, open folds and half-typed text stay.
 * @param {Element} old
 * @param {Element} fresh
 */
function morph(old, fresh) {
  // A diff holds the reader's comments, so it is replaced only when its commit changes.
  const commit = old.getAttribute("data-still");
  if ((commit && commit === fresh.getAttribute("data-still")) || old.isEqualNode(fresh)) return;
  const isReaders = (/** @type {string} */ name) => name === "open" || name === "aria-busy";
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !isReaders(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !isReaders(name)) old.setAttribute(name, value);
  }
  // Moving a node would lose its focus, so the nodes before a kept one are removed instead.
  const key = (/** @type {Node} */ node) => node.nodeName + (node instanceof Element ? `#${node.id}` : "");
  const keyed = new Map([...old.children].filter((it) => it.id).map((it) => [key(it), it]));
  // Keep a form with a draft in it: a task can end while the user is typing to its agent.
  for (const child of keyed.values()) {
    const isDraft = child instanceof HTMLFormElement && child.querySelector("textarea")?.value;
    if (isDraft && !fresh.children.namedItem(child.id)) fresh.append(child.cloneNode(true));
  }
  const wanted = new Set([...fresh.children].map(key));
  for (const [name, child] of keyed) {
    if (!wanted.has(name)) child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const known = keyed.get(key(child));
    while (known && next && next !== known && !keyed.has(key(next))) {
      const gone = next;
      next = next.nextSibling;
      gone.remove();
    }
    const same = known ?? (next && key(next) === key(child) ? next : undefined);
    if (same === next) next = same.nextSibling;
    else old.insertBefore(same ?? child, next);
    if (same instanceof Element) morph(same, /** @type {Element} */ (child));
    else if (same && same.nodeValue !== child.nodeValue) same.nodeValue = child.nodeValue;
  }
  while (next) {
    const gone = next;
    next = next.nextSibling;
    gone.remove();
  }
}

/** @param {() => void} change */
function keepingTheEndInView(change) {
  const before = document.querySelector("[data-follow]");
  const wasAtEnd = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 40;
  change();
  const after = document.querySelector("[data-follow]");
  if (after && wasAtEnd) after.scrollTop = after.scrollHeight;
  document.title = `${byId("app").dataset.title} · withy`;
}

/** @param {string} trouble Empty if the page is live. */
function setTrouble(trouble) {
  root.dataset.link = trouble ? "lost" : "live";
  byId("trouble").hidden = !trouble;
  byId("trouble").textContent = trouble && `${trouble} What you see may be out of date. Trying again…`;
}

function matters() {
  return [...document.querySelectorAll(".matter")].map((it) => it.id).join();
}

function listen() {
  source?.close();
  // A browser allows six connections per host, so a hidden tab closes its stream.
  if (document.hidden || !("live" in byId("app").dataset)) return;
  const events = new EventSource(location.pathname + location.search);
  source = events;
  events.addEventListener("page", ({ data }) => {
    const template = document.createElement("template");
    template.innerHTML = JSON.parse(data);
    const before = matters();
    keepingTheEndInView(() => morph(byId("app"), template.content.children[0]));
    // A click that was meant for one request must not approve another that has slid into its place.
    if (matters() !== before) {
      root.dataset.shifting = "";
      setTimeout(() => delete root.dataset.shifting, 600);
    }
    setTrouble("");
  });
  events.addEventListener("gone", () => location.reload());
  events.addEventListener("trouble", ({ data }) => setTrouble(JSON.parse(data)));
  events.addEventListener("error", () => {
    // EventSource gives up only when it is refused, and the reloaded page then says why.
    if (events.readyState === EventSource.CLOSED) location.reload();
    else setTrouble("The dashboard does not answer.");
  });
}

/**
 * @param {string} text
 * @param {boolean} isGood
 */
function toast(text, isGood) {
  const box = byId("toast");
  box.textContent = text;
  box.className = isGood ? "good" : "bad";
  clearTimeout(toastTimer);
  if (isGood) toastTimer = setTimeout(() => box.replaceChildren(), 4000);
}

/** @param {SubmitEvent} event */
async function send(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if ("plain" in form.dataset) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  try {
    const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, `${value}`]));
    const answer = await fetch(event.submitter?.getAttribute("formaction") ?? form.action, { method: "POST", body });
    const next = answer.headers.get("location");
    if (answer.ok) form.reset();
    if (answer.ok) form.dispatchEvent(new Event("sent", { bubbles: true }));
    if (next) location.assign(next);
    else toast(await answer.text(), answer.ok);
  } catch {
    toast("The dashboard does not answer, so that may not have been done.", false);
  }
  form.ariaBusy = null;
}

addEventListener("submit", send);
addEventListener("visibilitychange", listen);
addEventListener("pagehide", () => source?.close());
addEventListener("pageshow", () => {
  listen();
  document.querySelector("[data-follow]")?.scrollTo(0, 1e9);
  document.title = `${byId("app").dataset.title} · withy`;
});
addEventListener("click", ({ target }) => {
  if (target === byId("toast")) byId("toast").replaceChildren();
  if (!(target instanceof Element && target.closest("[data-theme-switch]"))) return;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : dark.matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
});
addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (key === "Escape") byId("toast").replaceChildren();
  // In a one-line field, Enter submits and Shift+Enter starts a new line.
  if (key === "Enter" && !event.shiftKey && !event.isComposing && target instanceof HTMLTextAreaElement && target.rows === 1) {
    event.preventDefault();
    target.form?.requestSubmit();
  }
});
