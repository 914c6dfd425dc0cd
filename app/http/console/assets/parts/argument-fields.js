// A tool's arguments, a row for each. A list or an object has rows of its own, to any depth.
import { parseJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { choice, paragraph, text } from "./controls.js";
import { fieldError } from "./fields.js";
import { columns } from "./form.js";
import { repeater } from "./repeater.js";

// A row keeps its value in the field that its type names. Text and literals share `scalar`.
const TYPES = { text: "Text", literal: "Number, true, false or null", elements: "List", members: "Object" };
const NESTED = { elements: (given) => rowsOf(given ?? [], "item"), members: (given) => rowsOf(given ?? {}, "field") };
const ROW_FIELD = /^\d+\.(argument|scalar|elements|members)(\.|$)/;
const LITERAL = /^(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$/;

function rowOf([argument, value]) {
  if (typeof value === "string") return { argument, type: "text", scalar: value };
  if (Array.isArray(value)) return { argument, type: "elements", elements: value };
  if (value && typeof value === "object" && !JSON.isRawJSON?.(value)) return { argument, type: "members", members: value };
  return { argument, type: "literal", scalar: JSON.stringify(value) };
}

function valueOf({ type, scalar = "", elements, members }, index) {
  if (type === "elements") return elements ?? [];
  if (type === "members") return members ?? {};
  if (type === "text") return scalar;
  if (!LITERAL.test(scalar.trim())) {
    throw fieldError("Write a number, true, false or null. For a placeholder, choose Text.", index, "scalar");
  }
  return parseJson(scalar);
}

function packObject(rows) {
  const entry = (row, index) => {
    if (!row.argument) throw fieldError("Give it a name.", index, "argument");
    if (rows.findIndex((each) => each.argument === row.argument) < index) {
      throw fieldError("An earlier one has this name.", index, "argument");
    }
    return [row.argument, valueOf(row, index)];
  };
  return rows.length ? Object.fromEntries(rows.map(entry)) : null;
}

function layout(row, label) {
  const name = label && row.add("argument", label, text, { mono: true, blank: "" });
  const type = row.add("type", "Type", choice, { choices: TYPES });
  const scalar = row.add("scalar", "Value", paragraph, { lines: 1, placeholder: "{{ steps.review.output.summary }}" });
  const nested = Object.entries(NESTED).map(([key, make]) => {
    const rows = make(row.source[key]);
    const read = () => (type.read() === key ? rows.read() : null); // a mistake in hidden rows must not stop a save
    return [key, h("div", row.adopt(key, { ...rows, read }))];
  });
  function arrange() {
    scalar.hidden = Object.hasOwn(NESTED, type.read());
    for (const [key, node] of nested) node.hidden = type.read() !== key;
  }
  type.input.oninput = arrange;
  arrange();
  return [name ? columns(name, type) : columns(type), scalar, ...nested.map(([, node]) => node)];
}

function rowsOf(given, noun) {
  const isList = Array.isArray(given);
  const rows = repeater(Object.entries(given).map(rowOf), {
    noun,
    named: isList ? "scalar" : "argument",
    ordered: isList,
    fresh: () => ({ argument: "", type: "text" }),
    layout: (row) => layout(row, !isList && (noun === "argument" ? "Argument" : "Field")),
    pack: isList ? (all) => all.map(valueOf) : packObject,
  });

  /** The API names a place in the value, and the form one of its own fields. */
  function showError(sentence, at) {
    const entered = rows.entered().map(({ fields }, index) => [isList ? `${index}` : fields.argument.trim(), fields]);
    const index = ROW_FIELD.test(at) ? -1 : entered.findIndex(([key]) => `${at}.`.startsWith(`${key}.`));
    if (index < 0) return rows.showError(sentence, at);
    const [key, { type }] = entered[index];
    return rows.showError(sentence, `${index}.${Object.hasOwn(NESTED, type) ? type + at.slice(key.length) : "scalar"}`);
  }
  return { ...rows, showError };
}

export const argumentList = (given) => rowsOf(given ?? {}, "argument");
