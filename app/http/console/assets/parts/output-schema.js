// An output schema as a list of fields. What the form does not show of a schema, such as `minimum`, is kept.
import { h } from "../lib/dom.js";
import { anyOf } from "../lib/format.js";
import { checkbox, choice, json, names, text } from "./controls.js";
import { fieldError } from "./fields.js";
import { columns } from "./form.js";
import { repeater } from "./repeater.js";
import { code } from "./widgets.js";

const TYPES = { string: "Text", number: "Number", integer: "Whole number", boolean: "Yes or no", object: "Group" };

const hasFields = (schema) => Object.keys(schema.properties ?? {}).length > 0;
const without = (object, ...keys) => Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));

function typeOf(schema) {
  if (schema.type) return Object.hasOwn(TYPES, [schema.type].flat().join()) ? String(schema.type) : null;
  return schema.properties ? "object" : schema.enum?.every((each) => typeof each === "string") ? "string" : null;
}

/** The `value` of a list is the schema of its items. */
const fieldsOf = (schema) =>
  Object.entries(schema.properties ?? {}).map(([name, whole]) => {
    const list = whole.type === "array" && !Array.isArray(whole.items);
    const value = list ? (whole.items ?? {}) : whole;
    const type = typeOf(value);
    const shown = { name, type, list, required: schema.required?.includes(name), description: whole.description };
    const choices = type === "string" ? value.enum?.map(String) : undefined;
    return { ...shown, choices, fields: fieldsOf(value), stored: { whole, value, type, list } };
  });

function schemaOf({ type, list, description, choices, fields, stored = {} }) {
  if (stored.whole === false) return false;
  let value = without(stored.type === type ? (stored.value ?? {}) : {}, ...(stored.list ? [] : ["description"]));
  if (type) value = { type, ...value };
  if (type === "string") value = { ...value, enum: choices ?? undefined };
  if (type === "object") value = withFields(value, fields ?? []);
  const whole = list ? { ...(stored.list && stored.whole), type: "array", items: value } : value;
  return { ...whole, description: description ?? undefined };
}

function withFields(schema, fields) {
  const unlisted = (schema.required ?? []).filter((name) => !Object.hasOwn(schema.properties ?? {}, name));
  const required = [...new Set([...fields.flatMap((each) => (each.required ? each.name : [])), ...unlisted])];
  return {
    ...without(schema, "properties", "required"),
    ...(fields.length > 0 && { properties: Object.fromEntries(fields.map((each) => [each.name, schemaOf(each)])) }),
    ...(required.length > 0 && { required }),
  };
}

function checked(fields) {
  fields.forEach(({ name }, index) => {
    if (!name) throw fieldError("Give the field a name.", index, "name");
    if (fields.findIndex((each) => each.name === name) < index) {
      throw fieldError("An earlier field has this name.", index, "name");
    }
  });
  return fields;
}

function layout(field) {
  const name = field.add("name", "Field name", text, { mono: true, blank: "", placeholder: "verdict" });
  const type = field.add("type", "Type", choice, { choices: { ...TYPES, "": "Other" } });
  const description = field.add("description", "What the agent should put here", text);
  const choices = field.add("choices", "Only these values", names, { hint: "Separated by commas. Blank for any." });
  const required = field.add("required", "Must be given", checkbox);
  const list = field.add("list", "A list of these", checkbox);
  const inner = field.adopt("fields", fieldList(field.source.fields ?? [], "inner field"));
  type.input.onchange = () => {
    choices.hidden = type.read() !== "string";
    inner.hidden = type.read() !== "object";
  };
  type.input.onchange();
  return [columns(name, type), columns(description, choices), columns(required, list), inner];
}

const fieldList = (fields, noun, pack = (all) => all) =>
  repeater(fields, {
    noun,
    named: "name",
    fresh: () => ({ name: "", type: "string", required: true }),
    layout,
    pack: (all) => pack(checked(all)),
  });

/** Adds `output_schema` to the fields. One from a file that is no list of fields is edited as it was written. */
export function outputSchemaField(fields) {
  const stored = fields.source.output_schema;
  if (stored && !hasFields(stored)) return fields.add("output_schema", "Output schema", json);
  const pack = (all) => (all.length ? withFields(stored ?? { type: "object" }, all) : null);
  return h(
    "fieldset.stack",
    h("legend.label", "Output"),
    h("p.hint", "With fields, the agent must answer with JSON that has them. Without any, it answers in words."),
    fields.adopt("output_schema", fieldList(fieldsOf(stored ?? {}), "output field", pack)),
  );
}

function describe({ name, type, list, required, description, choices, fields }) {
  const kind = choices ? anyOf(choices.map((each) => `“${each}”`)) : (TYPES[type] ?? "other").toLowerCase();
  const traits = [list ? `list: ${kind}` : kind, !required && "optional"].filter(Boolean).join(", ");
  const inner = fields.length > 0 && h("ul.value", fields.map(describe));
  return h("li", h("code", name), " ", h("span.muted", traits), description && ` ${description}`, inner);
}

export const describeSchema = (schema) =>
  hasFields(schema) ? h("ul.value", fieldsOf(schema).map(describe)) : code(schema);
