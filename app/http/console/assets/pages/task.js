import { api, consoleApi, path, ApiError } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live, refill } from "../lib/live.js";
import { keep, link, linkButton } from "../lib/router.js";
import { sentenceCase, when } from "../lib/format.js";
import { activityCard } from "../parts/chart.js";
import { comparisonList } from "../parts/comparisons.js";
import { deleteButton } from "../parts/deleting.js";
import { deliveryLog, testCard } from "../parts/deliveries.js";
import { describeSchema } from "../parts/output-schema.js";
import { playbookLink, playbookName } from "../parts/playbook-choice.js";
import { revisionList } from "../parts/revisions.js";
import { runHistory } from "../parts/runs.js";
import {
  conditionBadges,
  describeBudget,
  describeFilter,
  describeNotifications,
  describePause,
  describeSchedule,
  describeTrigger,
} from "../parts/task-descriptions.js";
import { enabledSwitch, runNow } from "../parts/task-actions.js";
import { taskUsageCard } from "../parts/usage.js";
import { describeApprovers, takeOverButton, unacceptedWarnings } from "../parts/teams.js";
import { webhookSetup } from "../parts/webhook-setup.js";
import { describePatterns } from "../parts/tool-patterns.js";
import { badge, button, card, code, disclosure, external, facts, header, notice, padded } from "../parts/widgets.js";

async function runsTab(context, shown) {
  const advice = "Wait for the trigger, or press Run now.";
  const [chart, usage, { list, filter }] = await Promise.all([
    activityCard(context, context.id),
    taskUsageCard(context, shown),
    runHistory(context, path`/tasks/${context.id}/runs`, { named: false, advice }),
  ]);
  return [chart, usage, h("div.toolbar", h("h2", "History"), filter), list];
}

function definition({ task }) {
  const prompt = task.playbook ? h("p.muted", "The task runs its playbook.") : h("p.verbatim", task.prompt);
  const memory = task.remember && h("p.muted", "The agent is also told the result of the last run that succeeded.");
  const output = task.output_schema && [h("h3", "Output"), describeSchema(task.output_schema)];
  return card("Prompt", padded(prompt, memory, output, disclosure("The whole task, as JSON", code(task))));
}

/** Makes a tab that is redrawn when the task changes, but not for each new run. */
const taskTab = (draw) => (context, shown, changes) => {
  const node = h("div.stack");
  let drawn;
  function show() {
    const text = JSON.stringify({ ...shown().task, next_run: null });
    if (shown().task && text !== drawn) refill(node, () => draw(shown(), context));
    drawn = text;
  }
  changes.addEventListener("change", show);
  show();
  return node;
};

function tabsOf({ trigger }) {
  const inbound = ["webhook", "event"].includes(trigger.type);
  return {
    runs: runsTab,
    ...(inbound && { deliveries: deliveryLog, test: (_, shown) => testCard(shown().task) }),
    ...(trigger.type === "webhook" && { setup: taskTab(webhookSetup) }),
    definition: taskTab(definition),
    revisions: revisionList,
    comparisons: comparisonList,
  };
}

const deleteTask = (row) =>
  deleteButton("task", row, "Its runs are deleted too, and any that is under way is stopped. This cannot be undone.");

function actions(row, user) {
  const [url, paused, seen] = [path`/tasks/${row.id}`, row.task.paused, { ifMatch: row.etag }];
  return [
    h("label.switch-label", enabledSwitch(row), "Enabled"),
    paused
      ? button("Resume", () => api.post(`${url}/resume`, { since: paused.since, latest_versions: row.latest_versions }, seen))
      : button("Pause", () => api.post(`${url}/pause`, undefined, seen)),
    takeOverButton(row, user),
    linkButton(`${url}/edit`, "Edit"),
    deleteTask(row),
    button("Run now", () => runNow(row), "primary"),
  ];
}

function warnings(row) {
  const { id, task, conditions, problem } = row;
  const { paused, last_ack: check } = task;
  const has = (condition) => conditions.includes(condition);
  const refused = path`/tasks/${id}/deliveries?outcome=over_capacity`;
  // For CAIPE's UI, the API repeats a pause's reason in the check's detail.
  const detail = paused ? check?.ack_detail.replace(paused.reason, "").trim() : check?.ack_detail;
  const checkFailed = check?.ack_status === "failed" || (check?.ack_status === "warn" && !paused);
  return [
    problem,
    paused && [describePause(task), " Deliveries are held, and scheduled runs are skipped."],
    task.schedule_paused && "An operator has paused the schedule in Temporal.",
    has("full") && "As many runs are waiting as a task may have, so more are refused.",
    has("needs_replay") && ["Some ", link(refused, "deliveries found no room"), ", and have no run. Replay them."],
    has("needs_secret") && ["Deliveries are refused until you ", link(path`/tasks/${id}/setup`, "add the secret"), "."],
    ...unacceptedWarnings(row),
    checkFailed && [detail, " (Checked ", when(check.ack_at), ".)"],
    (has("needs_review") || has("waiting_approval")) && ["A run waits for you in the ", link("/inbox", "inbox"), "."],
  ].map((warning) => warning && notice("warning", warning));
}

function summary(row, { temporal, user }) {
  const { task } = row;
  const [parent, badges] = [["/tasks", "Tasks"], conditionBadges(row)];
  if (!task) {
    return [header(row.name, { parent, beside: badges, actions: deleteTask(row) }), notice("error", row.problem)];
  }
  const [{ playbook }, schedule] = [task, describeSchedule(task)];
  return [
    header(task.name, {
      parent,
      beside: badges.length ? badges : badge("active"),
      about: task.description,
      actions: actions(row, user),
    }),
    warnings(row),
    facts({
      Trigger: !schedule && describeTrigger(task),
      "Next run": task.next_run && when(task.next_run),
      Agent: task.dynamic_agent_id,
      Playbook: playbook && playbookLink(playbook, row.playbookName),
      Team: task.team,
      Owner: (task.team || task.owner_id !== user.email) && task.owner_id,
      Id: h("code", task.id),
      Temporal: temporal && [
        external(temporal + path`/workflows/task-${task.id}`, "Workflow", "link"),
        schedule && external(temporal + path`/schedules/${task.id}`, "Schedule", "link"),
      ],
    }),
    h(
      "div.rules",
      facts({
        Schedule: schedule,
        Filter: describeFilter(task),
        Tools: describePatterns(task.tools),
        Budget: describeBudget(row),
        Approvers: describeApprovers(task),
        Notifications: describeNotifications(task),
      }),
    ),
  ];
}

async function loadTask(id) {
  const row = await consoleApi.get(path`/tasks/${id}`);
  return { ...row, playbookName: row.task?.playbook && (await playbookName(row.task.playbook)) };
}

export async function taskPage(context) {
  const { id, tab = "runs", signal } = context;
  const changes = new EventTarget();
  let row;
  function draw(current) {
    row = current;
    changes.dispatchEvent(new Event("change"));
    return summary(row, context);
  }
  const top = await live(signal, () => loadTask(id), draw);
  if (!row.task) return top;
  const tabs = tabsOf(row.task);
  if (!Object.hasOwn(tabs, tab)) throw new ApiError("This task has no such page.", 404);
  const entry = (name) =>
    Object.assign(link(path`/tasks/${id}/${name}`, sentenceCase(name)), { ariaCurrent: name === tab ? "page" : null });
  const content = await tabs[tab](context, () => row, changes);
  // Keeps the scroll position, since on a phone the tabs are far down the page.
  const onclick = () => setTimeout(keep, 0, { scrollY });
  return [top, h("nav.tabs", { ariaLabel: "Task", onclick }, Object.keys(tabs).map(entry)), content];
}
