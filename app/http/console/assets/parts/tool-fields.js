// The fields of a step that calls a tool.
import { h } from "../lib/dom.js";
import { argumentList } from "./argument-fields.js";
import { paragraph, text } from "./controls.js";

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
