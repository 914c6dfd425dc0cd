// What the list of tasks and a task's own page share.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { json } from "./controls.js";
import { formDialog } from "./form.js";
import { guideFor } from "./providers.js";
import { badge, busy, button } from "./widgets.js";

export function describeTrigger(trigger) {
  const period = ["hours", "minutes", "seconds"].flatMap((unit) => (trigger[unit] ? trigger[unit] + unit[0] : []));
  return {
    cron: () => [h("code", trigger.schedule), " ", h("span.muted", trigger.timezone)],
    interval: () => `Every ${period.join(" ")}`,
    webhook: () => `Webhook · ${guideFor(trigger.provider).label}`,
    event: () => ["Event ", h("code", trigger.event_type)],
    manual: () => "Manual",
  }[trigger.type]();
}

export function standing(task) {
  if (!task.enabled) return badge("disabled");
  if (task.paused || task.schedule_paused) return badge("paused");
  return task.last_ack?.ack_status === "failed" ? badge("failed", "Check failed") : null;
}

/** Changes the task as it is now, not as it was when the page was drawn. */
export async function editTask(id, change) {
  return api.put(path`/tasks/${id}`, change(await api.get(path`/tasks/${id}`)));
}

export function enabledSwitch(task) {
  const toggle = () => editTask(task.id, (current) => ({ ...current, enabled: !task.enabled }));
  const node = h("button.switch", {
    role: "switch",
    ariaChecked: String(task.enabled),
    ariaLabel: `Enable ${task.name}`,
    title: task.enabled ? "Enabled" : "Disabled",
    onclick: () => busy(node, toggle),
  });
  return node;
}

async function start(task, request) {
  go(path`/runs/${(await api.post(path`/tasks/${task.id}/run`, request)).run_id}`);
}

/** The version that a run would take, which is never the draft. */
async function published({ id, version }) {
  const versions = path`/playbooks/${id}/versions`;
  return version ? api.get(`${versions}/${version}`) : (await api.get(versions, { limit: 1 }))[0];
}

/** Asks for inputs first, if the task's playbook declares any. */
async function run(task) {
  const playbook = task.playbook && (await published(task.playbook));
  const declared = Object.entries(playbook?.inputs ?? {});
  if (!declared.length) return start(task);
  const hint = declared.map(([name, input]) => `${name}: ${input.description || "no description"}`).join(" · ");
  const inputs = { ...Object.fromEntries(declared.map(([name, input]) => [name, input.default])), ...task.inputs };
  const layout = (fields) => fields.add("inputs", "Inputs", json, { hint, about: /input/ });
  const given = (all) => Object.fromEntries(Object.entries(all ?? {}).filter(([, value]) => value !== null));
  formDialog(`Run ${task.name}`, "Run", { inputs }, layout, (entered) =>
    start(task, { inputs: given(entered.inputs) }),
  );
}

export const runButton = (task, label, kind) => button(label, () => run(task), kind, { ariaLabel: `Run ${task.name}` });

/** For an agent field. Dynamic Agents has no list, so any other id can be typed too. */
export async function agentSuggestions() {
  return Object.fromEntries((await api.get("/agents")).map((agent) => [agent.id, agent.description]));
}
