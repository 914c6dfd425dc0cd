// The kinds of input. Each takes the stored value, and gives its node and a way to read it. Blank reads as null.
import { parseJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { options } from "./widgets.js";

/** One line, unless the stored value has more: an `input` would drop its line breaks. */
export function text(value, { suggestions, mono, secret, blank = null }) {
  const shared = { value, autocomplete: "off", spellcheck: !mono };
  const input = /[\r\n]/.test(value)
    ? h("textarea", { ...shared, rows: 3 })
    : h("input", { ...shared, type: secret ? "password" : "text" });
  const list = suggestions && h("datalist", options(suggestions));
  return { input, list, read: () => input.value.trim() || blank };
}

export function paragraph(value, { lines = 6 }) {
  const input = h("textarea", { value, rows: lines });
  return { input, read: () => input.value };
}

/** What is no number is sent as it was typed, for the API to refuse. */
export function number(value) {
  const input = h("input", { value, inputMode: "numeric", autocomplete: "off" });
  function read() {
    const [, sign, digits] = input.value.trim().match(/^(-?)0*(\d+(?:\.\d+)?)$/) ?? [];
    return digits ? parseJson(sign + digits) : input.value || null;
  }
  return { input, read };
}

export function checkbox(value) {
  const input = h("input", { type: "checkbox", checked: Boolean(value) });
  return { input, read: () => input.checked };
}

/** A stored value that is not among the choices is offered too, so that it is kept. */
export function choice(value, { choices }) {
  const input = h("select", options(value && !(value in choices) ? { ...choices, [value]: value } : choices, value));
  return { input, read: () => input.value || null };
}

const unlessEmpty = (list) => (list.length ? list : null);

/** Any number of the choices, of which none is chosen at first. */
export function several(_, { choices }) {
  const input = h("select", { multiple: true, size: Math.min(8, Object.keys(choices).length) }, options(choices));
  return { input, read: () => unlessEmpty([...input.selectedOptions].map((each) => each.value)) };
}

/** A playbook, chosen by id. Choosing another drops the version that the last one was pinned to. */
export const reference = (control) => (value, settings) => control(value?.id, settings);

const NAME = /\s*("(?:[^"\\]|\\.)*")\s*(?=,|$)|[^,]+/g;

/** Separated by commas. One that would not survive that is written as a JSON string. */
export function names(value) {
  const written = value?.map((each) => (/[,"\r\n]/.test(each) ? JSON.stringify(each) : each));
  const input = h("input", { value: written?.join(", "), autocomplete: "off" });
  const name = ([bare, quoted]) => (quoted ? JSON.parse(quoted) : bare.trim() || []);
  return { input, read: () => unlessEmpty([...input.value.matchAll(NAME)].flatMap(name)) };
}

export function json(value, { lines = 3 }) {
  const shown = value && Object.keys(value).length ? JSON.stringify(value, null, 2) : "";
  const rows = Math.min(14, Math.max(lines, shown.split("\n").length));
  const input = h("textarea.mono", { value: shown, rows, spellcheck: false });
  return { input, read: () => (input.value.trim() ? parseJson(input.value) : null) };
}
