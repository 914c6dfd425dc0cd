// The fields of a step that calls a tool.
import { parseJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { checkbox, paragraph, text } from "./controls.js";
import { fieldError, readAt } from "./fields.js";
import { columns } from "./form.js";
import { repeater } from "./repeater.js";

const layout = (argument) => [
  columns(
    argument.add("name", "Argument", text, { mono: true, blank: "" }),
    argument.add("value", "Value", paragraph, { lines: 1, placeholder: "{{ steps.review.output.summary }}" }),
  ),
  argument.add("typed", "This is a number, true, false or a list, and not text", checkbox),
];

function pack(all) {
  const entry = ({ name, value = "", typed }, index) => {
    if (!name) throw fieldError("Give the argument a name.", index, "name");
    if (all.findIndex((each) => each.name === name) < index) {
      throw fieldError("An earlier argument has this name.", index, "name");
    }
    return [name, typed ? readAt([index, "value"], () => parseJson(value)) : value];
  };
  return all.length ? Object.fromEntries(all.map(entry)) : null;
}

function argumentList(given) {
  const items = Object.entries(given ?? {}).map(([name, value]) =>
    typeof value === "string" ? { name, value } : { name, value: JSON.stringify(value), typed: true },
  );
  const list = repeater(items, { noun: "argument", named: "name", fresh: () => ({ name: "" }), layout, pack });
  /** The API names an argument, and the form numbers it. */
  function showError(sentence, at) {
    const index = list.entered().findIndex(({ fields }) => `${at}.`.startsWith(`${fields.name.trim()}.`));
    return list.showError(sentence, index < 0 ? at : `${index}.value`);
  }
  return { ...list, showError };
}

/** A step has a prompt or a tool. Whichever is not in use is hidden, unless it still holds something. */
export function promptOrTool(step) {
  const prompt = step.add("prompt", "Prompt", paragraph, { lines: 4 });
  const tool = step.add("tool", "Tool to call, in place of a prompt", text, {
    mono: true,
    placeholder: "server.tool",
    hint: "No model is asked. The step's agent must be granted the tool.",
  });
  const list = argumentList(step.source.arguments);
  const given = h("div", step.adopt("arguments", list));
  function arrange() {
    prompt.hidden = Boolean(tool.read()) && !prompt.read();
    tool.hidden = Boolean(prompt.read()) && !tool.read();
    given.hidden = !tool.read() && list.entered().length === 0;
  }
  tool.input.oninput = prompt.input.oninput = arrange;
  arrange();
  return [prompt, tool, given];
}
