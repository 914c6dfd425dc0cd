// Keeps what was typed into a form, in this browser and for this person alone, until it is saved or discarded.
import { parseJson, storageKey } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { when } from "../lib/words.js";
import { same } from "./fields.js";
import { button } from "./widgets.js";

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

/** Keeps what is typed from now on, unless it reads as `opening` does. `more` gives anything else to keep with it. */
export function watch(form, name, fields, { opening, before = opening, more }) {
  let kept = true; // so that what was there is replaced at once
  form.oninput = form.onchange = () => {
    const after = fields.entered();
    const typed = typist && !same(after, opening);
    if (typed) localStorage.setItem(typist + name, JSON.stringify({ before, after, at: new Date(), ...more?.() }));
    else if (kept) discard(name);
    kept = typed;
  };
  form.oninput();
}

export const restoredNotice = (at, drop, more) =>
  h(
    "div.notice.info.toolbar",
    { role: "status" },
    h("p", "What you typed (", when(at), ") is restored. It is not saved yet.", more),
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
