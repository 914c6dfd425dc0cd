// The kinds of input. Each takes the stored value, and gives its node and a way to read it. Blank reads as null.
import { parseJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { options } from "./widgets.js";

export function text(value, { suggestions, mono, secret, blank = null }) {
  const input = h("input", { value, type: secret ? "password" : "text", autocomplete: "off", spellcheck: !mono });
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
  return { input, read: () => (/^\s*-?\d+(\.\d+)?\s*$/.test(input.value) ? Number(input.value) : input.value || null) };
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

/** A playbook, chosen by id. Choosing another drops the version that the last one was pinned to. */
export const reference = (control) => (value, settings) => control(value?.id, settings);

export function names(value) {
  const input = h("input", { value: value?.join(", "), autocomplete: "off" });
  const read = () => input.value.split(",").flatMap((each) => each.trim() || []);
  return { input, read: () => (read().length ? read() : null) };
}

export function json(value, { lines = 3 }) {
  const shown = value && Object.keys(value).length ? JSON.stringify(value, null, 2) : "";
  const rows = Math.min(14, Math.max(lines, shown.split("\n").length));
  const input = h("textarea.mono", { value: shown, rows, spellcheck: false });
  return { input, read: () => (input.value.trim() ? parseJson(input.value) : null) };
}
