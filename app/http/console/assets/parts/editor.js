// The form that edits a task or a playbook. It saves once, only over the version on show, and loses nothing typed.
import { api, CONSOLE, etagOf, path, Refusal } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { randomKey } from "../lib/idempotency.js";
import { same } from "./fields.js";
import { form, unfold } from "./form.js";
import { discard, restoredNotice, unsaved, watch } from "./unsaved.js";
import { button, notice } from "./widgets.js";

const nothingSent = () => ({ key: randomKey(), unanswered: [] });
const refusal = (message, label, remedy) => Object.assign(new Refusal(message, 409), { remedy: button(label, remedy) });

/** Redraws within the node, and leaves its open sections, the focus and the caret as they were. */
function inPlace(node, redraw) {
  const open = [...node.querySelectorAll("details")].map((each) => each.open);
  const focused = document.activeElement;
  const { name, selectionStart: start, selectionEnd: end } = focused;
  const namesakes = () => [...node.querySelectorAll("[name]")].filter((each) => each.name === name);
  const place = namesakes().indexOf(focused);
  redraw();
  node.querySelectorAll("details").forEach((each, index) => (each.open ||= open[index]));
  namesakes()[place]?.focus({ preventScroll: true });
  if (Number.isInteger(start)) namesakes()[place]?.setSelectionRange(start, end);
}

/**
 * Edits `stored`, or a new one if that is missing.
 *
 * - `draw(stored)` gives `{ fields, content }`, and may give `also`, a fieldset that is asked before `fields`.
 * - `shown(stored, typed)` is told which version is on show, and whether it has unsaved changes.
 * - `address(id)` is the form's own.
 * - `approve(edited, stored)` may call a save off.
 * - `done(saved, { pressed, whole })` follows a save, which is not `whole` if the form has changed since it was sent.
 */
export function editor({ noun, stored, signal, draw, shown, address, actions, approve = () => true, done }) {
  const [note, content, late] = [h("div.stack", { tabIndex: -1 }), h("div.stack"), h("div.stack", { role: "status" })];
  const fieldsets = () => [view.also, view.fields].filter(Boolean);
  const node = form(fieldsets, save, [note, content, late], actions);
  const name = () => `${noun} ${stored?.id ?? ""}`;
  const url = () => `/${noun}s${stored ? path`/${stored.id}` : ""}`;
  const isTyped = () => !same(view.fields.entered(), view.opening);
  const kept = unsaved(name());
  let sent = kept?.sent ?? nothingSent();
  let view;

  /** Draws the version, with the changes from `before` to `after` made in it. Our `own` save has only tidied it. */
  function show(version, { before, after, own } = {}) {
    if (view) discard(view.name);
    stored = version;
    view = { ...draw(stored), name: name() };
    view.opening = view.fields.entered();
    fill(note);
    fill(late);
    fill(content, view.content);
    if (after) view.fields.restore(stored ? before : undefined, after);
    for (const each of content.querySelectorAll(".elsewhere:not(:empty)")) (own ? fill : unfold)(each);
    // While a field has two values, what they both came from is kept, so that the field says so after a reload too.
    const more = () => ({
      ...(content.querySelector(".elsewhere button") && { before }),
      ...(sent.unanswered[0] && { sent }),
    });
    watch(node, view.name, view.fields, { opening: view.opening, more, flipped: (typed) => shown(stored, typed) });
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
    startAgain(latest, { before: view.opening, after: view.fields.entered() });
    const advice = isTyped()
      ? "with your changes, which are not saved yet. Check it, then save."
      : "and has nothing left to save.";
    fill(note, notice("info", `This is now the latest ${noun}, ${advice}`)).focus();
  }

  function saveAsNew() {
    stored = null;
    node.requestSubmit();
  }

  const outdated = (what) =>
    refusal(`${what}: this ${noun} has changed since you opened it.`, "Show the latest, with my changes", catchUp);

  /** One key serves until it has made something. If an earlier request did that, the API takes only that one again. */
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
    throw new Refusal(`Another tab has made a ${noun} from this form. Save again to make a second one.`, 409);
  }

  async function update(request) {
    try {
      return [await api.put(url(), request.edited, { ifMatch: etagOf(stored) }), request];
    } catch (error) {
      if (error.status === 404)
        throw refusal(`Not saved: this ${noun} has been deleted.`, `Save as a new ${noun}`, saveAsNew);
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

  async function save(pressed) {
    view.also?.applyTo();
    const request = { entered: view.fields.entered(), edited: view.fields.applyTo() };
    if (!(await approve(request.edited, stored))) return;
    const [saved, answered] = await send(request);
    const [before, after] = [answered.entered, view.fields.entered()];
    const whole = same(before, after);
    inPlace(content, () => startAgain(saved, whole ? {} : { before, after, own: true }));
    if (!signal.aborted) history.replaceState(history.state, "", CONSOLE + address(saved.id));
    if (!whole) fill(late, notice("info", `The ${noun} is saved, but not yet what you changed after pressing.`));
    try {
      await done(saved, { pressed: answered === request && pressed?.value, whole });
    } catch (error) {
      throw error.status === 412 ? outdated("Not published") : error;
    }
  }

  show(stored, kept ?? {});
  if (isTyped()) {
    const since = stored && !same(kept.before, view.opening) && ` The ${noun} has changed since, as marked below.`;
    fill(note, restoredNotice(kept.at, drop, since));
    // Also by the buttons, since a reload may leave the top out of view.
    if (since)
      fill(late, notice("warning", `Someone has saved this ${noun} meanwhile. Check the marked fields first.`));
  }
  return node;
}
