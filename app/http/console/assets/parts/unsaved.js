// Keeps what was typed into a form, in this browser and for this person alone, until it is saved or discarded.
import { parseJson, SESSION_KEY, storageKey } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { exactTime } from "../lib/format.js";
import { same } from "./fields.js";
import { button, showAlert } from "./widgets.js";

const PREFIX = storageKey("unsaved ");
const LIFETIME_MS = 7 * 86_400_000;

let userPrefix = null;

/** Says who has signed in, or null at signing out. Whatever anyone else left is deleted. */
export function setTypingOwner(email) {
  userPrefix = email && `${PREFIX}${email.toLowerCase()} `;
  const isCurrent = (key) => Date.now() - Date.parse(parseJson(localStorage.getItem(key)).at) < LIFETIME_MS;
  for (const key of Object.keys(localStorage).filter((each) => each.startsWith(PREFIX))) {
    if (!(userPrefix && key.startsWith(userPrefix) && isCurrent(key))) localStorage.removeItem(key);
  }
}

// Another tab may have kept or saved the same form since the last keystroke in this one.
for (const leaving of ["pagehide", "popstate"]) {
  addEventListener(leaving, () => document.querySelectorAll("form").forEach((each) => each.oninput?.()));
}

/** What was kept under the name: `{ before, after, at }`, the first two being results of `Fields.entered`. */
export const unsaved = (name) => userPrefix && parseJson(localStorage.getItem(userPrefix + name));
export const discard = (name) => localStorage.removeItem(userPrefix + name);

function store(name, entry) {
  if (!userPrefix || !localStorage.getItem(SESSION_KEY)) return; // signed out, perhaps in another tab
  try {
    localStorage.setItem(userPrefix + name, JSON.stringify(entry));
  } catch {
    showAlert("The browser has no room to keep what you type. Save it before you leave this page.");
  }
}

/**
 * Keeps what is typed from now on, while it differs from `initial`. `more` gives anything else to keep with it.
 * `onDirtyChange` is told whether anything is unsaved, at once and whenever that changes.
 */
export function watch(form, name, fields, { initial, before = initial, more, onDirtyChange }) {
  let wasDirty;
  form.oninput = form.onchange = () => {
    const after = fields.entered();
    const dirty = !same(after, initial);
    if (dirty) store(name, { before, after, at: new Date(), ...more?.() });
    if (dirty === wasDirty) return;
    wasDirty = dirty;
    if (!dirty) discard(name);
    onDirtyChange?.(dirty);
  };
  form.oninput();
}

export const restoredNotice = (at, drop, more) =>
  h(
    "div.notice.info.toolbar",
    { role: "status" },
    h("p", `What you typed (${exactTime(at)}) is restored.`, more),
    button("Discard it", drop),
  );

/** Restores the form's unsaved typing, and keeps more. Call the returned function with what has been saved. */
export function keepTyping(form, name, fields) {
  const [initial, kept, note] = [fields.entered(), unsaved(name), h("div.stack")];
  function startFrom(entered) {
    fill(note);
    watch(form, name, fields, { initial: entered, before: initial });
  }
  function drop() {
    fields.restore(fields.entered(), initial);
    startFrom(initial);
    form.querySelector("input, select, textarea").focus();
  }

  if (kept) fields.restore(kept.before, kept.after);
  if (!same(fields.entered(), initial)) fill(note, restoredNotice(kept.at, drop));
  form.prepend(note);
  watch(form, name, fields, { initial, before: kept?.before });
  return startFrom;
}
