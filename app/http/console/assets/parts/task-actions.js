// What the list of tasks and a task's own page can do. Each action names the version of the task that was on show.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { formDialog } from "./form.js";
import { inputFields, publishedVersion } from "./inputs.js";
import { busy } from "./widgets.js";

export function enabledSwitch({ task, etag }) {
  const toggle = () => api.put(path`/tasks/${task.id}`, { ...task, enabled: !task.enabled }, { ifMatch: etag });
  const node = h("button.switch", {
    role: "switch",
    ariaChecked: String(task.enabled),
    ariaLabel: `Enable ${task.name}`,
    title: task.enabled ? "Enabled" : "Disabled",
    onclick: () => busy(node, toggle),
  });
  return node;
}

async function start({ id, etag }, request) {
  const { run_id: run } = await api.create(path`/tasks/${id}/run`, request, { ifMatch: etag });
  go(path`/runs/${run}`);
}

/** Asks for inputs first, if the task's playbook declares any. */
export async function runNow(row) {
  const { task } = row;
  const declared = (task.playbook && (await publishedVersion(task.playbook)))?.inputs ?? {};
  if (!Object.keys(declared).length) return start(row);
  // An input that is left out takes the task's own value, so show that as its default.
  const withTasks = ([name, input]) => [name, { ...input, default: task.inputs[name] ?? input.default }];
  const layout = (fields) => inputFields(fields, Object.fromEntries(Object.entries(declared).map(withTasks)));
  const save = ({ inputs }) => start(row, { inputs: inputs ?? {} });
  formDialog(`Run ${task.name}`, "Run", {}, layout, save, { keep: `run ${task.id}` });
}

/** For an agent field. Dynamic Agents has no list, so any other id can be typed too. */
export async function agentSuggestions() {
  return Object.fromEntries((await api.get("/agents")).map((agent) => [agent.id, agent.description]));
}
