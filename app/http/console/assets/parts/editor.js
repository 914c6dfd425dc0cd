// The form that edits a task or a playbook. Saves are idempotent and conditional, and unsaved typing is kept.
import { api, CONSOLE, etagOf, path, ApiError } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { randomKey } from "../lib/idempotency.js";
import { keep } from "../lib/router.js";
import { same } from "./fields.js";
import { form, unfold } from "./form.js";
import { discard, restoredNotice, unsaved, watch } from "./unsaved.js";
import { button, notice } from "./widgets.js";

const nothingSent = () => ({ key: randomKey(), unanswered: [] });
const conflict = (message, label, action) =>
  Object.assign(new ApiError(message, 409), { action: button(label, action) });

const storageName = (noun, id = "") => `${noun} ${id}`;
const deleted = new WeakSet();

/** Reads what is to be edited. If it has been deleted, gives the copy that was kept with any unsaved typing. */
export async function loadForEditing(noun, id) {
  try {
    return await api.get(`/${noun}s` + path`/${id}`);
  } catch (error) {
    const copy = error.status === 404 && unsaved(storageName(noun, id))?.stored;
    if (!copy) throw error;
    deleted.add(copy);
    return copy;
  }
}

export const isDeleted = (stored) => deleted.has(stored);

/** Redraws within the node, and leaves its open sections, the focus and the caret as they were. */
function inPlace(node, redraw) {
  const open = [...node.querySelectorAll("details")].map((each) => each.open);
  const focused = document.activeElement;
  const { name, selectionStart: start, selectionEnd: end } = focused;
  const sameNamed = () => [...node.querySelectorAll("[name]")].filter((each) => each.name === name);
  const place = sameNamed().indexOf(focused);
  redraw();
  node.querySelectorAll("details").forEach((each, index) => (each.open ||= open[index]));
  sameNamed()[place]?.focus({ preventScroll: true });
  if (Number.isInteger(start)) sameNamed()[place]?.setSelectionRange(start, end);
}

/**
 * Edits `stored`, or a new one if that is missing.
 *
 * - `preset` holds the values, by field, that the link to this form asked for. They replace any that were kept.
 * - `draw(stored)` gives `{ fields, content }`, and optionally `also`: more fields, which get an error first.
 * - `onShow(stored, dirty)` is called with the version on show, and whether it has unsaved changes.
 * - `address(id)` gives the form's path.
 * - `confirmSave(edited, stored)` returns false to cancel a save.
 * - `onSaved(saved, { pressed, complete })` follows a save. `complete` is false if more was typed meanwhile.
 *
 * The result's `edited()` gives what a save would send.
 */
export function editor({ noun, stored, preset, signal, draw, address, actions, onShow, confirmSave, onSaved }) {
  const [note, content] = [h("div.stack", { tabIndex: -1 }), h("div.stack")];
  const footnote = h("div.stack", { role: "status" });
  const fieldsets = () => [view.also, view.fields].filter(Boolean);
  const node = form(fieldsets, save, [note, content, footnote], actions);
  const name = () => storageName(noun, stored?.id);
  const url = () => `/${noun}s${stored ? path`/${stored.id}` : ""}`;
  const isDirty = () => !same(view.fields.entered(), view.initial);
  const kept = unsaved(name());
  let sent = kept?.sent ?? nothingSent();
  let view;

  /** Draws the version, and applies the changes from `before` to `after`. `afterSave`: the version is our own. */
  function show(version, { before, after, afterSave } = {}) {
    if (view) discard(view.name);
    stored = version;
    view = { ...draw(stored), name: name() };
    view.initial = view.fields.entered();
    fill(note);
    fill(footnote);
    fill(content, view.content);
    if (after) view.fields.restore(stored ? before : undefined, after);
    for (const each of content.querySelectorAll(".elsewhere:not(:empty)")) (afterSave ? fill : unfold)(each);
    // While a conflict is marked, its common ancestor is kept, so that the mark survives a reload.
    const more = () => ({
      stored: version,
      ...(content.querySelector(".elsewhere button") && { before }),
      ...(sent.unanswered[0] && { sent }),
    });
    const onDirtyChange = (dirty) => onShow(stored, dirty);
    watch(node, view.name, view.fields, { initial: view.initial, more, onDirtyChange });
  }

  function startAgain(version, changes) {
    sent = nothingSent();
    show(version, changes);
    node.clearErrors();
  }

  function drop() {
    startAgain(stored);
    content.querySelector("input").focus();
  }

  async function catchUp() {
    const latest = await api.get(url());
    startAgain(latest, { before: view.initial, after: view.fields.entered() });
    const advice = isDirty()
      ? "with your changes, which are not saved yet. Check it, then save."
      : "and has nothing left to save.";
    fill(note, notice("info", `This is now the latest ${noun}, ${advice}`)).focus();
  }

  function saveAsNew() {
    stored = null;
    node.requestSubmit();
  }

  const gone = () => conflict(`Not saved: this ${noun} has been deleted.`, `Save as a new ${noun}`, saveAsNew);
  const outdated = (what) =>
    conflict(`${what}: this ${noun} has changed since you opened it.`, "Show the latest, with my changes", catchUp);

  /** Attempts share one idempotency key. If one of them was applied, the API accepts only that body again. */
  async function create() {
    for (const request of sent.unanswered.toReversed()) {
      try {
        return [await api.post(url(), request.edited, { idempotencyKey: sent.key }), request];
      } catch (error) {
        if (error.errors?.[0]?.field[0] === "Idempotency-Key") continue;
        if (error.status === 409) sent = nothingSent(); // what it made has been deleted
        throw error;
      }
    }
    sent = nothingSent();
    throw new ApiError(`Another tab has made a ${noun} from this form. Save again to make a second one.`, 409);
  }

  async function update(request) {
    if (isDeleted(stored)) throw gone();
    try {
      return [await api.put(url(), request.edited, { ifMatch: etagOf(stored) }), request];
    } catch (error) {
      if (error.status === 404) throw gone();
      if (error.status !== 412) throw error;
    }
    const latest = sent.unanswered.length > 1 && (await api.get(url())); // the change may be ours, and its reply lost
    const ours = latest && sent.unanswered.findLast((each) => same(each.entered, draw(latest).fields.entered()));
    if (!ours) throw outdated("Not saved");
    return [latest, ours];
  }

  async function send(request) {
    sent.unanswered.push(request);
    node.oninput(); // so that the request is known after a reload
    try {
      return await (stored ? update(request) : create());
    } catch (error) {
      if (error.status < 500) sent.unanswered.pop();
      else error.message += " What you typed is kept, and it is safe to press again.";
      node.oninput();
      throw error;
    }
  }

  function edited() {
    view.also?.applyTo();
    return view.fields.applyTo();
  }

  async function save(pressed) {
    const request = { edited: edited(), entered: view.fields.entered() };
    if (confirmSave && !(await confirmSave(request.edited, stored))) return;
    const [saved, answered] = await send(request);
    const [before, after] = [answered.entered, view.fields.entered()];
    const complete = same(before, after);
    inPlace(content, () => startAgain(saved, complete ? {} : { before, after, afterSave: true }));
    if (!signal.aborted) history.replaceState(history.state, "", CONSOLE + address(saved.id));
    if (!complete) fill(footnote, notice("info", `The ${noun} is saved, but not yet what you changed after pressing.`));
    try {
      await onSaved(saved, { pressed: answered === request && pressed?.value, complete });
    } catch (error) {
      throw error.status === 412 ? outdated("Not published") : error;
    }
  }

  function explainRestored() {
    const changed = stored && !same(kept.before, view.initial);
    const since = changed && ` The ${noun} has changed since, as marked below.`;
    fill(note, restoredNotice(kept.at, drop, [" It is not saved yet.", since]));
    // These go by the buttons, since a reload may leave the top of the form out of view.
    if (isDeleted(stored)) node.explain(gone());
    else if (changed) {
      fill(footnote, notice("warning", `Someone has saved this ${noun} meanwhile. Check the marked fields first.`));
    }
  }

  // Only on arrival: after Back or a reload, what is kept was typed over the preset.
  if (kept && !history.state?.presetApplied) Object.assign(kept.after, preset);
  keep({ presetApplied: true });
  show(stored, kept ?? {});
  if (isDirty()) explainRestored();
  return Object.assign(node, { edited });
}
