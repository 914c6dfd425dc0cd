// The fields of a JSON document. They write only what was changed, so a field that they do not show is never lost.
import { ApiError } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { button } from "./widgets.js";

let fieldsMade = 0;

const ownValue = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);
const valueAt = (object, path) => path.split(".").reduce(ownValue, object);
const isBlank = (value) => value === null || value === undefined;
const within = (inner, outer) => `${inner}.`.startsWith(`${outer}.`);

/** Compares two results of `entered`, ignoring the `origin` of list items. */
export function same(one, other) {
  const text = (entered) => JSON.stringify(entered, (key, value) => (key === "origin" ? undefined : value));
  return text(one) === text(other);
}

/** An error in the API's form, for input that cannot be sent at all. */
export const fieldError = (message, ...field) => new ApiError(message, 422, [{ field, message }]);

/** Calls `read`, and prefixes `place` to the path of any field error that it throws. */
export function readAt(place, read) {
  try {
    return read();
  } catch (error) {
    if (error instanceof SyntaxError) throw fieldError("This is not valid JSON.", ...place);
    throw error instanceof ApiError ? fieldError(error.message, ...place, ...error.errors[0].field) : error;
  }
}

/** Null is written at the top level, where it resets the field. Deeper, it removes the key, and an emptied object. */
function write(object, [key, ...deeper], value, resets = true) {
  if (deeper.length) {
    const inner = write({ ...object[key] }, deeper, value, false);
    value = Object.values(inner).every(isBlank) ? null : inner;
  }
  if (value === null && !resets) delete object[key];
  else object[key] = value;
  return object;
}

function inWords(entered) {
  if (typeof entered === "boolean") return entered ? "on" : "off";
  const text = [entered].flat().filter(Boolean).join(", ");
  return text ? h("q.verbatim", text) : "nothing";
}

/** A control with its label, its hint, and places for an error and for a conflict. */
function labelled(path, label, control, { hint, placeholder, mono }) {
  const { input, list, read, entered = () => input.value, enter = (value) => (input.value = value) } = control;
  const id = `field-${++fieldsMade}`;
  const error = h("p.error", { id: `${id}-error`, hidden: true });
  const elsewhere = h("p.elsewhere", { id: `${id}-elsewhere` });
  Object.assign(input, { id, name: path }, placeholder && { placeholder });
  if (mono) input.classList.add("mono");
  input.setAttribute("aria-describedby", `${id}-hint ${id}-error ${id}-elsewhere`);
  if (list) input.setAttribute("list", (list.id = `${id}-list`));

  const advice = hint && h("p.hint", { id: `${id}-hint` }, hint);
  const node = h(input.type === "checkbox" ? "div.field.check" : "div.field");
  if (input.tagName === "FIELDSET") input.prepend(h("legend.label", label));
  fill(node, input.tagName !== "FIELDSET" && h("label", { htmlFor: id }, label), input, list, error, advice, elsewhere);

  function set(value, bubbles = false) {
    enter(value);
    for (const type of ["input", "change"]) input.dispatchEvent(new Event(type, { bubbles }));
  }

  function restore(before, after, theirs) {
    const edited = !same(before, after);
    if (!same(entered(), edited ? after : theirs)) set(edited ? after : theirs);
    if (before === undefined || same(theirs, before) || same(theirs, after)) return fill(elsewhere);
    if (!edited) return fill(elsewhere, "Changed elsewhere.");
    const accept = () => {
      set(theirs, true);
      fill(elsewhere);
      input.focus();
    };
    fill(elsewhere, "Changed elsewhere to ", inWords(theirs), ". Saving replaces that. ", [
      button("Use that instead", accept, "link"),
    ]);
  }

  /** `inside` is a place within the value, such as a key of its JSON. */
  function showError(sentence, inside = "") {
    if (node.closest("[hidden]")) return false;
    if (/\D/.test(inside)) sentence = `${inside}: ${sentence}`;
    Object.assign(error, { hidden: false, textContent: `${error.textContent} ${sentence}`.trim() });
    input.ariaInvalid = "true";
    return true;
  }

  return { node: Object.assign(node, { input, read }), read, entered, restore, showError };
}

/** The fields of one document. */
export class Fields {
  #fields = [];

  constructor(source) {
    this.source = source;
  }

  /**
   * A field is saved if it was changed, or if `saveIf()` is true. Emptying one that has `dropsParent` removes the whole
   * object that it is in.
   */
  add(path, label, control, { saveIf, dropsParent, ...options } = {}) {
    const field = labelled(path, label, control(valueAt(this.source, path), options), options);
    const initially = field.entered();
    const changed = () => saveIf?.() || !same(field.entered(), initially);
    return this.adopt(path, { ...field, dropsParent, secret: options.secret, changed });
  }

  /** A field with a layout of its own: `{ node, read, changed, showError, entered, restore }`. */
  adopt(path, field) {
    this.#fields.push({ path, ...field });
    return field.node;
  }

  get changed() {
    return this.#fields.some((field) => field.changed());
  }

  applyTo(target = { ...this.source }) {
    const emptied = [];
    for (const field of this.#fields.filter((each) => each.changed())) {
      const place = field.path.split(".");
      const value = readAt(place, field.read);
      write(target, place, value);
      if (field.dropsParent && value === null) emptied.push(place.slice(0, -1));
    }
    for (const place of emptied) write(target, place, null);
    return target;
  }

  /** What the controls hold, just as it was typed, and without any secret. */
  entered() {
    return Object.fromEntries(this.#fields.filter((each) => !each.secret).map((each) => [each.path, each.entered()]));
  }

  /** Applies the changes between two results of `entered`, and marks each field that was changed elsewhere. */
  restore(before, after) {
    const theirs = this.entered(); // read first, since setting one field may reset the next
    for (const { path, restore } of this.#fields) {
      if (ownValue(after, path) !== undefined) restore(ownValue(before, path), after[path], theirs[path]);
    }
  }

  /** False if the sentence is about none of these fields. */
  showError(sentence, path) {
    const named = path && this.#fields.find((each) => within(path, each.path) || within(each.path, path));
    return Boolean(named && named.showError(sentence, path.slice(named.path.length + 1)));
  }
}
