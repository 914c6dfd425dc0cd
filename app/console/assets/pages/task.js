import { api, path, Refusal } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { go, link, linkButton } from "../lib/router.js";
import { sentenceCase, when } from "../lib/words.js";
import { activityCard } from "../parts/chart.js";
import { deliveryLog, testCard } from "../parts/deliveries.js";
import { runHistory } from "../parts/runs.js";
import { describeTrigger, enabledSwitch, runButton, standing } from "../parts/tasks.js";
import { setupCard } from "../parts/webhook-setup.js";
import {
  badge,
  button,
  card,
  code,
  confirmThen,
  disclosure,
  external,
  facts,
  header,
  notice,
  padded,
} from "../parts/widgets.js";

async function runsTab(context, task) {
  const advice = "Wait for the trigger, or press Run now.";
  const [chart, { list, filter }] = await Promise.all([
    activityCard(context, task.id),
    runHistory(context, path`/tasks/${task.id}/runs`, { named: false, advice }),
  ]);
  return [chart, h("div.toolbar", h("h2", "History"), filter), list];
}

function definitionTab(_, task) {
  const prompt = task.playbook ? h("p.muted", "The task runs its playbook.") : h("p.verbatim", task.prompt);
  return card("Prompt", padded(prompt, disclosure("The whole task, as JSON", code(task))));
}

function tabsOf({ trigger }) {
  const inbound = ["webhook", "event"].includes(trigger.type);
  return {
    runs: runsTab,
    ...(inbound && { deliveries: deliveryLog, test: (_, task) => testCard(task) }),
    ...(trigger.type === "webhook" && { setup: ({ providers }, task) => setupCard(task, providers) }),
    definition: definitionTab,
  };
}

function actions(task) {
  const url = path`/tasks/${task.id}`;
  async function remove() {
    await api.raw(url, { method: "DELETE" }); // unannounced, or the page would ask for the task again
    go("/tasks");
  }
  const consequence = "Its runs are deleted too, and any that is under way is stopped. This cannot be undone.";
  return [
    enabledSwitch(task),
    button("Delete", () => confirmThen(`Delete ${task.name}?`, consequence, "Delete task", remove)),
    task.paused ? button("Resume", () => api.post(`${url}/resume`)) : button("Pause", () => api.post(`${url}/pause`)),
    linkButton(`${url}/edit`, "Edit"),
    runButton(task, "Run now", "primary"),
  ];
}

function summary(task, { temporal, user }) {
  const { playbook, last_ack: check } = task;
  const timed = ["cron", "interval"].includes(task.trigger.type);
  return [
    header(task.name, {
      parent: ["/tasks", "Tasks"],
      beside: standing(task) ?? badge("active"),
      about: task.description,
      actions: actions(task),
    }),
    task.paused && notice("warning", task.paused.reason, " Deliveries are held, and scheduled runs are skipped."),
    task.schedule_paused && notice("warning", "An operator has paused the schedule in Temporal."),
    ["failed", "warn"].includes(check?.ack_status) && !task.paused && notice("warning", check.ack_detail),
    facts({
      Trigger: describeTrigger(task.trigger),
      "Next run": task.next_run && when(task.next_run),
      Agent: task.dynamic_agent_id,
      Playbook:
        playbook && link(path`/playbooks/${playbook.id}`, playbook.id, playbook.version && ` v${playbook.version}`),
      Owner: task.owner_id !== user.email && task.owner_id,
      Id: h("code", task.id),
      Temporal: temporal && [
        external(temporal + path`/workflows/task-${task.id}`, "Workflow", "link"),
        timed && external(temporal + path`/schedules/${task.id}`, "Schedule", "link"),
      ],
    }),
  ];
}

export async function taskPage(context) {
  const { id, tab = "runs", signal } = context;
  let task;
  const load = async () => (task = await api.get(path`/tasks/${id}`));
  const top = await live(signal, load, (current) => summary(current, context));
  const tabs = tabsOf(task);
  if (!Object.hasOwn(tabs, tab)) throw new Refusal("This task has no such page.", 404);
  const entry = (name) =>
    Object.assign(link(path`/tasks/${id}/${name}`, sentenceCase(name)), { ariaCurrent: name === tab ? "page" : null });
  return [top, h("nav.tabs", { ariaLabel: "Task" }, Object.keys(tabs).map(entry)), await tabs[tab](context, task)];
}
