import { consoleApi, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { debounced, live } from "../lib/live.js";
import { linkButton, remember } from "../lib/router.js";
import { plural, when } from "../lib/format.js";
import { HeldRows, recentRuns, taskCell } from "../parts/task-rows.js";
import { describeTrigger } from "../parts/task-descriptions.js";
import { enabledSwitch, runNow } from "../parts/task-actions.js";
import { teamChoices } from "../parts/teams.js";
import { button, card, empty, header, pager, picker, rows, table } from "../parts/widgets.js";

const FILTERS = { "": "All tasks", attention: "Needing attention", failing: "Failing", paused: "Paused" };
const ORDERS = {
  "": "By agent",
  name: "By name",
  attention: "Attention first",
  failing: "Failing first",
  paused: "Paused first",
};
const OWNERS = { "": "Mine", true: "Everyone's" };

const newTask = (team) => linkButton(team ? path`/tasks/new?team=${team}` : "/tasks/new", "New task", "primary");
const runButton = (row) => button("Run", () => runNow(row), "plain", { ariaLabel: `Run ${row.name}` });

function columnsFor(everyone) {
  const whose = (task) => [task.team, everyone && task.owner_id].map((name) => name && ` · ${name}`);
  const subtitle = ({ task, problem }) => (task ? [describeTrigger(task), whose(task)] : problem);
  return [
    ["Task", (row) => taskCell(row, subtitle(row))],
    ["Recent runs", recentRuns, "wide state"],
    ["Last", ({ runs }) => when(runs[0]?.started_at), "wide short number muted"],
    ["Next", ({ task }) => when(task?.next_run), "wide short number muted"],
    ["Enabled", (row) => row.etag && enabledSwitch(row), "control"],
    ["Actions", (row) => row.etag && runButton(row), "control number unnamed"],
  ];
}

function groupOf({ task }) {
  if (!task) return "Unreadable";
  return task.dynamic_agent_id ? `Agent ${task.dynamic_agent_id}` : "Playbooks";
}

function nothingFound({ search, show, team }) {
  if (search) return empty("No task matches", "Search by name, id or agent.");
  if (show) return empty("No task matches", `None is ${FILTERS[show].toLowerCase()}.`);
  return empty("No tasks yet", "Give an agent a prompt and a trigger.", newTask(team));
}

export async function tasksPage({ signal, query, user }) {
  const oneOf = (choices, name) => (Object.hasOwn(choices, query.get(name)) ? query.get(name) : "");
  const teams = { "": "Any team or none", ...teamChoices(user) };
  const filter = {
    search: query.get("search"),
    show: oneOf(FILTERS, "show"),
    sort: oneOf(ORDERS, "sort"),
    everyone: oneOf(OWNERS, "everyone"),
    team: oneOf(teams, "team"),
    page: Number(query.get("page")?.match(/^\d{1,6}$/)),
  };
  const held = new HeldRows();

  function setFilter(change) {
    Object.entries(Object.assign(filter, { page: 0 }, change)).forEach(([name, value]) => remember(name, value));
    return list.refresh();
  }

  function draw(data, keepOrder) {
    const { total, page, page_size: size } = data;
    const shown = held.update(data, keepOrder);
    if (!shown.length) return card(null, nothingFound(filter));
    const columns = columnsFor(filter.everyone);
    const body = ([heading, its]) => rows(columns, its, heading);
    const groups = [...Map.groupBy(shown, filter.sort ? () => null : groupOf)];
    const goBy = (by) => () => setFilter({ page: page + by });
    const position = `Page ${page + 1} of ${Math.ceil(total / size)} · ${plural(total, "task")}`;
    return card(null, [
      table(columns, ...groups.map(body)),
      pager(page > 0 && goBy(-1), (page + 1) * size < total && goBy(1), position),
    ]);
  }

  const load = () => consoleApi.get("/tasks", { ...filter, shown: held.ids });
  const list = await live(signal, load, draw, 10_000);
  const search = h("input.search", {
    type: "search",
    ariaLabel: "Search tasks",
    placeholder: "Search",
    value: filter.search,
    oninput: debounced(() => signal.aborted || setFilter({ search: search.value.trim() })),
  });
  const choose = (label, name, choices) =>
    picker(label, choices, filter[name], (value) => setFilter({ [name]: value }));
  const filters = [choose("Show", "show", FILTERS), choose("Sort", "sort", ORDERS)];
  if (user.groups.length) filters.push(choose("Team", "team", teams));
  return [
    header("Tasks", { actions: newTask() }),
    h("div.task-filters", search, filters, user.is_admin && choose("Owner", "everyone", OWNERS)),
    list,
  ];
}
