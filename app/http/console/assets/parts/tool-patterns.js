// The field that narrows an agent's tools, and what that leaves.
import { api, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { names } from "./controls.js";
import { badge, disclosure, notice } from "./widgets.js";

const NONE = "none"; // an empty list, which no pattern can be mistaken for, as each has a dot

function patterns(value) {
  const control = names(value?.length === 0 ? [NONE] : value);
  return { ...control, read: () => (control.input.value.trim().toLowerCase() === NONE ? [] : control.read()) };
}

/** Without a regular expression, which many stars would make slow. */
function matches(name, pattern) {
  const [first, ...others] = pattern.split("*");
  if (!others.length) return name === first;
  const last = others.pop();
  const after = (at, part) => (at < 0 || (at = name.indexOf(part, at)) < 0 ? -1 : at + part.length);
  const end = others.reduce(after, first.length);
  return name.startsWith(first) && name.endsWith(last) && end >= 0 && end <= name.length - last.length;
}

export const describePatterns = (given) => given && (given.join(", ") || "None");

export const patternsField = (fields) =>
  fields.add("tools", "Only these tools", patterns, {
    mono: true,
    placeholder: "All that the agent is granted",
    hint: `For a model. Separated by commas, such as github.get_*, or “${NONE}”.`,
  });

async function toolsOf(agent) {
  const named = (await api.get("/agents")).find(({ id }) => id === agent);
  return Object.keys(named?.tools ?? {}).length ? api.get(path`/agents/${agent}/tools`) : { tools: [] };
}

/** `agent` is the field that names it. Its servers are asked only while this is unfolded. */
export function toolsDisclosure(fields, agent) {
  const [field, list] = [patternsField(fields), h("div.stack")];
  const node = disclosure("Tools", field, list);
  let tools, failure;

  function draw() {
    if (!tools) return;
    const given = field.read();
    const left = tools.filter(({ name }) => given?.some((each) => matches(name, each)) ?? true);
    const idle = given?.filter((each) => !tools.some(({ name }) => matches(name, each))) ?? [];
    const item = ({ name, grant, description }) => h("li", { title: description }, h("code", name), badge(grant));
    fill(list, [
      Boolean(failure) && notice("warning", failure),
      left.length > 0 && h("ul.granted", left.map(item)),
      h("p.hint", tools.length ? `${left.length} of the agent's ${tools.length}.` : "This agent is granted no tool."),
      tools.length > 0 && idle.length > 0 && notice("warning", `No tool matches ${idle.join(", ")}.`),
    ]);
  }

  async function load() {
    const asked = agent.read();
    tools = null;
    fill(list);
    if (!node.open || !asked) return;
    const found = await toolsOf(asked).catch((error) => error);
    if (asked !== agent.read()) return;
    if (found instanceof Error) fill(list, notice("warning", found.message));
    else ({ tools, failure } = found);
    draw();
  }

  field.input.oninput = draw;
  agent.input.addEventListener("change", load);
  return Object.assign(node, { ontoggle: load, open: Boolean(fields.source.tools) });
}
