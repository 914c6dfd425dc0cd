// The kinds of input. Each takes the stored value, and gives its node and a way to read it. Blank reads as null.
import { parseJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { options } from "./widgets.js";

/** It grows with its text. */
const textarea = (lines, properties) =>
  h("textarea", { rows: lines, style: { minHeight: `calc(${lines}lh + 18px)` }, ...properties });

/** One line, unless the stored value has more: an `input` would drop its line breaks. */
export function text(value, { suggestions, mono, secret, blank = null }) {
  const shared = { value, autocomplete: "off", spellcheck: !mono };
  const input = /[\r\n]/.test(value)
    ? textarea(3, shared)
    : h("input", { ...shared, type: secret ? "password" : "text" });
  const list = suggestions && h("datalist", options(suggestions));
  return { input, list, read: () => input.value.trim() || blank };
}

export function paragraph(value, { lines = 6 }) {
  const input = textarea(lines, { value });
  return { input, read: () => input.value };
}

/** What is no number is sent as it was typed, for the API to refuse. */
export function number(value, { zeroIsBlank }) {
  const input = h("input", { value, inputMode: "numeric", autocomplete: "off" });
  function read() {
    const [, sign, digits] = input.value.trim().match(/^(-?)0*(\d+(?:\.\d+)?)$/) ?? [];
    if (zeroIsBlank && digits === "0") return null;
    return digits ? parseJson(sign + digits) : input.value.trim() || null;
  }
  return { input, read };
}

export function checkbox(value) {
  const input = h("input", { type: "checkbox", checked: Boolean(value) });
  const read = () => input.checked;
  return { input, read, entered: read, enter: (checked) => (input.checked = checked) };
}

/** A value that is not among the choices is offered too, so that it is kept. */
export function choice(value, { choices }) {
  const input = h("select", options(choices, ""));
  function enter(chosen) {
    if (chosen && ![...input.options].some((each) => each.value === chosen)) input.add(new Option(chosen, chosen));
    input.value = chosen;
  }
  if (value) enter(String(value));
  return { input, enter, read: () => input.value || null };
}

const unlessEmpty = (list) => (list.length ? list : null);

/** Any number of the choices, of which none is chosen at first. */
export function several(_, { choices }) {
  const input = h("select", { multiple: true, size: Math.min(8, Object.keys(choices).length) }, options(choices));
  const entered = () => [...input.selectedOptions].map((each) => each.value);
  const enter = (chosen) => [...input.options].forEach((each) => (each.selected = chosen.includes(each.value)));
  return { input, entered, enter, read: () => unlessEmpty(entered()) };
}

/** A box for each choice, and for any other value that is ticked. `usual` are ticked where nothing is stored. */
export function checkboxes(value, { choices, usual = [] }) {
  const box = (name, label = name) => h("label", h("input", { type: "checkbox", value: name }), label);
  const input = h("fieldset.boxes", { tabIndex: -1 }, ...Object.entries(choices).map((each) => box(...each)));
  const boxes = () => [...input.elements];
  const read = () => boxes().flatMap((each) => (each.checked ? each.value : []));
  function enter(ticked) {
    input.append(...ticked.filter((name) => !boxes().some((each) => each.value === name)).map((name) => box(name)));
    for (const each of boxes()) each.checked = ticked.includes(each.value);
  }
  enter(value ?? usual);
  return { input, read, enter, entered: read };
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
  const input = textarea(lines, { className: "mono", value: shown, spellcheck: false });
  return { input, read: () => (input.value.trim() ? parseJson(input.value) : null) };
}

/** An input of a playbook: text, or JSON if the value (or else the one that it is `like`) is anything but text. */
export function anything(value, { like }) {
  const isJson = typeof (value ?? like ?? "") !== "string";
  const shown = isJson && (value ?? null) !== null ? JSON.stringify(value) : value;
  const input = textarea(1, { className: isJson ? "mono" : "", value: shown, spellcheck: false });
  return { input, read: () => (input.value.trim() ? (isJson ? parseJson(input.value) : input.value) : null) };
}
