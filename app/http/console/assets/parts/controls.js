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

/** Text that is not a number is sent as typed, so that the API explains the error. */
export function number(value, { fractional } = {}) {
  const input = h("input", { value, inputMode: fractional ? "decimal" : "numeric", autocomplete: "off" });
  function read() {
    const [, sign, digits] = input.value.trim().match(/^(-?)0*(\d+(?:\.\d+)?)$/) ?? [];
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

/** A box for each choice. `defaults` are ticked if nothing is stored. `other` labels a field for further values. */
export function checkboxes(value, { choices, defaults = [], other }) {
  const ticked = value ?? defaults;
  const unlisted = ticked.filter((name) => !Object.hasOwn(choices, name));
  const boxes = Object.keys(choices).map((name) =>
    h("input", { type: "checkbox", value: name, checked: ticked.includes(name) }),
  );
  const typed = names(unlisted);
  const input = h(
    "fieldset.boxes",
    { tabIndex: -1 },
    boxes.map((box) => h("label", box, choices[box.value])),
    (other || unlisted.length > 0) && h("label.other", other || "Others", typed.input),
  );
  const chosen = () => boxes.flatMap((box) => (box.checked ? box.value : []));
  function enter([text, ...chosenBefore]) {
    typed.input.value = text;
    for (const box of boxes) box.checked = chosenBefore.includes(box.value);
  }
  const entered = () => [typed.input.value, ...chosen()];
  return { input, enter, entered, read: () => unlessEmpty([...new Set([...chosen(), ...(typed.read() ?? [])])]) };
}

/** One of a few choices, which are all in view. */
export function segments(value, { choices }) {
  const radios = Object.keys(choices).map((name) =>
    h("input", { type: "radio", name: "kind", value: name, checked: name === value }),
  );
  const input = h(
    "fieldset",
    { tabIndex: -1 },
    h("div.segments", ...radios.map((radio) => h("label", radio, choices[radio.value]))),
  );
  const read = () => radios.find((radio) => radio.checked).value;
  return {
    input,
    read,
    entered: read,
    enter: (chosen) => radios.forEach((radio) => (radio.checked = radio.value === chosen)),
  };
}

const NAME = /\s*("(?:[^"\\]|\\.)*")\s*(?=,|$)|[^,]+/g;

/** A comma-separated list. A value with a comma, a quote or a line break is written as a JSON string. */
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

/** A playbook's input. It is edited as JSON if the value, or without one the example `like`, is not text. */
export function anything(value, { like }) {
  const isJson = typeof (value ?? like ?? "") !== "string";
  const shown = isJson && (value ?? null) !== null ? JSON.stringify(value) : value;
  const input = textarea(1, { className: isJson ? "mono" : "", value: shown, spellcheck: false });
  return { input, read: () => (input.value.trim() ? (isJson ? parseJson(input.value) : input.value) : null) };
}
