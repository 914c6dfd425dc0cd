import { api, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { link, linkButton } from "../lib/router.js";
import { activityCard } from "../parts/chart.js";
import { runColumns } from "../parts/runs.js";
import { card, empty, header, notice, rows, table } from "../parts/widgets.js";

const CONCERNS = {
  no_live_worker: "No worker is running, so runs wait in the queue.",
  dispatch_late: "Runs are starting late.",
  scheduler_late: "Schedules are firing late.",
};
const BEGINNINGS = [
  ["/tasks/new?trigger=cron", "Run on a schedule", "A nightly report, a weekly clean-up, a morning digest."],
  ["/tasks/new?trigger=webhook", "React to a webhook", "Review pull requests, triage issues, look into alerts."],
  ["/templates", "Start from a template", "Playbooks of several steps, with approvals where they matter."],
];

function welcome() {
  const way = ([to, title, text]) => h("div.card.padded.tile", h("h2", link(to, title)), h("p.muted", text));
  return [
    header("Welcome", { about: "A task gives an agent a prompt and a trigger, and then runs without you." }),
    h("div.tiles", BEGINNINGS.map(way)),
  ];
}

/** Diagnostics ask the agents too, so the page does not wait for them. */
function health(user) {
  const node = h("div.stack");
  const show = ({ status, concerns }) => {
    const sentences = concerns.flatMap((concern) => CONCERNS[concern] ?? []);
    if (status === "disabled") sentences.push("AUTOMATION_RUNTIME_MODE keeps your runs from being dispatched.");
    fill(node, sentences.length > 0 && notice("warning", sentences.join(" ")));
  };
  api.get(path`/workspaces/${user.email}/automation/diagnostics`).then(show, (error) => {
    fill(node, notice("warning", `The service's health is unknown. ${error.message}`));
  });
  return node;
}

function latest(runs) {
  const columns = runColumns();
  const nothing = empty("No runs yet", "Wait for a trigger, or run a task now.", linkButton("/tasks", "Go to tasks"));
  return card("Latest runs", runs.length ? table(columns, rows(columns, runs)) : nothing, link("/runs", "All runs"));
}

export async function overviewPage(context) {
  if (!(await api.get("/tasks", { limit: 1 })).length) return welcome();
  return [
    header("Overview", { actions: linkButton("/tasks/new", "New task", "primary") }),
    health(context.user),
    await Promise.all([activityCard(context), live(context.signal, () => api.get("/runs", { limit: 8 }), latest)]),
  ];
}
