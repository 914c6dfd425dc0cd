import { api, consoleApi } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { link, linkButton } from "../lib/router.js";
import { when } from "../lib/format.js";
import { activityCard, figures } from "../parts/chart.js";
import { runColumns } from "../parts/runs.js";
import { HeldRows, recentRuns, taskCell } from "../parts/task-rows.js";
import { describePause, describeTrigger } from "../parts/task-descriptions.js";
import { card, empty, header, rows, table } from "../parts/widgets.js";

const STARTING_POINTS = [
  ["/tasks/new?trigger=cron", "Run on a schedule", "A nightly report, a weekly clean-up, a morning digest."],
  ["/tasks/new?trigger=webhook", "React to a webhook", "Review pull requests, triage issues, look into alerts."],
  ["/templates", "Start from a template", "Playbooks of several steps, with approvals where they matter."],
];
const TASK_COLUMNS = [
  ["Task", (row) => taskCell(row, row.problem ?? describePause(row.task) ?? describeTrigger(row.task))],
  ["Recent runs", recentRuns, "wide state"],
  ["Last", ({ runs }) => when(runs[0]?.started_at), "wide short number muted"],
];

function welcome() {
  const way = ([to, title, text]) => h("div.card.padded.tile", h("h2", link(to, title)), h("p.muted", text));
  return [
    header("Welcome", { about: "A task gives an agent a prompt and a trigger, and then runs without you." }),
    h("div.tiles", STARTING_POINTS.map(way)),
  ];
}

function tasksCard({ total, counts, unlisted, rows: listed }, user) {
  const list = (query) => `/tasks?${new URLSearchParams({ ...query, ...(user.is_admin && { everyone: true }) })}`;
  const group = (show) => [counts[show].toLocaleString(), list({ show })];
  const numbers = figures({
    Tasks: [total.toLocaleString(), list()],
    "Need attention": group("attention"),
    Failing: group("failing"),
    Paused: group("paused"),
  });
  const more = Object.entries({ attention: "needing attention", paused: "paused" })
    .filter(([show]) => unlisted[show] > 0)
    .map(([show, words]) => link(list({ show }), `${unlisted[show].toLocaleString()} more ${words}`));
  return card(null, [
    numbers,
    listed.length > 0 && table(TASK_COLUMNS, rows(TASK_COLUMNS, listed)),
    more.length > 0 && h("footer.more", more),
  ]);
}

function latest(found, keepOrder) {
  const [columns, runs] = [runColumns(), keepOrder(found, (run) => run.run_id)];
  const nothing = empty("No runs yet", "Wait for a trigger, or run a task now.", linkButton("/tasks", "Go to tasks"));
  return card("Latest runs", runs.length ? table(columns, rows(columns, runs)) : nothing, link("/runs", "All runs"));
}

export async function overviewPage(context) {
  const { signal, user } = context;
  const held = new HeldRows();
  let total;
  function tasks(summary, keepOrder) {
    total = summary.total;
    return tasksCard({ ...summary, rows: held.update(summary, keepOrder) }, user);
  }
  const parts = await Promise.all([
    live(signal, () => consoleApi.get("/overview", { shown: held.ids }), tasks, 15_000),
    activityCard(context),
    live(signal, () => api.get("/runs", { limit: 8 }), latest),
  ]);
  return total ? [header("Overview", { actions: linkButton("/tasks/new", "New task", "primary") }), parts] : welcome();
}
