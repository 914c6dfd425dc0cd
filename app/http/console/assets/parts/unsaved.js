// Keeps what was typed into a form, in this browser and for this person alone, until it is saved or discarded.
import { parseJson, SESSION_KEY, storageKey } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { exactly } from "../lib/words.js";
import { same } from "./fields.js";
import { button, showAlert } from "./widgets.js";

const PREFIX = storageKey("unsaved ");
const LIFETIME_MS = 7 * 86_400_000;

let typist = null;

/** Says who has signed in, or null at signing out. Whatever anyone else left is deleted. */
export function keepTypingOf(email) {
  typist = email && `${PREFIX}${email.toLowerCase()} `;
  const isCurrent = (key) => Date.now() - Date.parse(parseJson(localStorage.getItem(key)).at) < LIFETIME_MS;
  for (const key of Object.keys(localStorage).filter((each) => each.startsWith(PREFIX))) {
    if (!(typist && key.startsWith(typist) && isCurrent(key))) localStorage.removeItem(key);
  }
}

// Another tab may have kept or saved the same form since the last keystroke in this one.
for (const leaving of ["pagehide", "popstate"]) {
  addEventListener(leaving, () => document.querySelectorAll("form").forEach((each) => each.oninput?.()));
}

/** What was kept under the name: `{ before, after, at }`, the first two being results of `Fields.entered`. */
export const unsaved = (name) => typist && parseJson(localStorage.getItem(typist + name));
export const discard = (name) => localStorage.removeItem(typist + name);

function store(name, entry) {
  if (!typist || !localStorage.getItem(SESSION_KEY)) return; // signed out, perhaps in another tab
  try {
    localStorage.setItem(typist + name, JSON.stringify(entry));
  } catch {
    showAlert("The browser has no room to keep what you type. Save it before you leave this page.");
  }
}

/**
 * Keeps what is typed from now on, unless it reads as `opening` does. `more` gives anything else to keep with it.
 * `flipped` is told whether anything is unsaved, at once and whenever that changes.
 */
export function watch(form, name, fields, { opening, before = opening, more, flipped }) {
  let wasTyped;
  form.oninput = form.onchange = () => {
    const after = fields.entered();
    const typed = !same(after, opening);
    if (typed) store(name, { before, after, at: new Date(), ...more?.() });
    if (typed === wasTyped) return;
    wasTyped = typed;
    if (!typed) discard(name);
    flipped?.(typed);
  };
  form.oninput();
}

export const restoredNotice = (at, drop, more) =>
  h(
    "div.notice.info.toolbar",
    { role: "status" },
    h("p", `What you typed (${exactly(at)}) is restored. It is not saved yet.`, more),
    button("Discard it", drop),
  );

/** Restores what was typed into the form, and keeps what will be. Gives a function to call with what has been saved. */
export function keepTyping(form, name, fields) {
  const [opening, kept, note] = [fields.entered(), unsaved(name), h("div.stack")];
  function startFrom(entered) {
    fill(note);
    watch(form, name, fields, { opening: entered, before: opening });
  }
  function drop() {
    fields.restore(fields.entered(), opening);
    startFrom(opening);
    form.querySelector("input, select, textarea").focus();
  }

  if (kept) fields.restore(kept.before, kept.after);
  if (!same(fields.entered(), opening)) fill(note, restoredNotice(kept.at, drop));
  form.prepend(note);
  watch(form, name, fields, { opening, before: kept?.before });
  return startFrom;
}
