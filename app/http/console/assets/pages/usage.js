import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { link, remember } from "../lib/router.js";
import { plural } from "../lib/format.js";
import { describeCost, lastDays, month, usageSummary } from "../parts/usage.js";
import { card, empty, header, picker, rows, table } from "../parts/widgets.js";

const MOST_ROWS = 50;
const PERIODS = {
  week: ["Last 7 days", () => lastDays(7)],
  month: ["Last 30 days", () => lastDays(30)],
  current: ["This month", () => month()],
  previous: ["Last month", () => month(-1)],
};
const AMOUNTS = [
  ["Calls", (row) => row.calls.toLocaleString(), "wide number"],
  ["Tokens in", (row) => row.input_tokens.toLocaleString(), "wide number"],
  ["Tokens out", (row) => row.output_tokens.toLocaleString(), "wide number"],
  ["Cost", describeCost, "number"],
];

function breakdown(noun, items, name) {
  const columns = [[noun, name], ...AMOUNTS];
  const rest = items.length - MOST_ROWS;
  const more = rest > 0 && h("footer.more.muted", `${plural(rest, "more row")}, which autonomous usage lists.`);
  return card(`By ${noun.toLowerCase()}`, [table(columns, rows(columns, items.slice(0, MOST_ROWS))), more]);
}

function draw(report) {
  const { total, by_task: tasks, by_owner: owners, by_agent: agents } = report;
  if (!total.calls) {
    return card(null, empty("No calls to models in this period", "A2A agents and Dynamic Agents report no usage."));
  }
  return [
    card(null, usageSummary(report, { Cost: [describeCost(total)], Tasks: [tasks.length.toLocaleString()] })),
    breakdown("Task", tasks, (row) => link(path`/tasks/${row.task_id}`, row.task_name)),
    breakdown("Agent", agents, (row) => row.agent),
    owners.length > 1 && breakdown("Owner", owners, (row) => row.owner_id ?? "Nobody"),
  ];
}

export async function usagePage({ signal, query }) {
  let chosen = Object.hasOwn(PERIODS, query.get("period")) ? query.get("period") : "month";
  const body = await live(signal, () => api.get("/usage", PERIODS[chosen][1]()), draw, 15_000);
  const labels = Object.fromEntries(Object.entries(PERIODS).map(([name, [label]]) => [name, label]));
  const choose = (name) => {
    remember("period", (chosen = name));
    body.refresh();
  };
  const about = "What models have cost, in US dollars. Days are in UTC.";
  return [header("Usage", { about, actions: picker("Period", labels, chosen, choose) }), body];
}
