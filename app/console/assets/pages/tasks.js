import { own, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { debounced, live } from "../lib/live.js";
import { link, linkButton, remember } from "../lib/router.js";
import { counted, exactly, sentenceCase, when } from "../lib/words.js";
import { describeTrigger, enabledSwitch, runButton, standing } from "../parts/tasks.js";
import { card, empty, header, pager, picker, rows, table, tone } from "../parts/widgets.js";

function streak(runs) {
  if (!runs.length) return h("span.muted", "None yet");
  const told = (run) => `${sentenceCase(run.state)}, ${exactly(run.started_at)}`;
  const marks = runs.toReversed().map((run) => h(`i.${tone(run.state)}`, { title: told(run) }));
  return h("span.streak", { role: "img", ariaLabel: `Latest: ${told(runs[0])}` }, marks);
}

function columnsFor(everyone) {
  const name = ({ task }) => [
    h("div.name", link(path`/tasks/${task.id}`, task.name), standing(task)),
    h("div.gist", describeTrigger(task.trigger), everyone && ` · ${task.owner_id}`),
  ];
  return [
    ["Task", name],
    ["Recent runs", ({ runs }) => streak(runs), "wide state"],
    ["Last", ({ runs }) => when(runs[0]?.started_at), "wide short number muted"],
    ["Next", ({ task }) => when(task.next_run), "wide short number muted"],
    ["Actions", ({ task }) => h("div.actions.end", enabledSwitch(task), runButton(task, "Run")), "state unnamed"],
  ];
}

export async function tasksPage({ signal, query, user }) {
  const asked = { search: query.get("search"), everyone: query.get("everyone"), page: Number(query.get("page")) };
  const newTask = () => linkButton("/tasks/new", "New task", "primary");

  function ask(change) {
    Object.entries(Object.assign(asked, { page: 0 }, change)).forEach(([name, value]) => remember(name, value));
    return list.refresh();
  }

  function draw({ rows: found, total, page_size: size }) {
    if (!total && asked.search) return card(null, empty("No task matches", "Search by name, id or agent."));
    if (!total) return card(null, empty("No tasks yet", "Give an agent a prompt and a trigger.", newTask()));
    const columns = columnsFor(asked.everyone);
    const groups = [...Map.groupBy(found, ({ task }) => task.dynamic_agent_id || null)];
    const heading = (agent) => (agent ? [h("span.muted", "Agent "), agent] : "Playbooks");
    const turn = (by) => () => ask({ page: asked.page + by });
    const position = `Page ${asked.page + 1} of ${Math.ceil(total / size)} · ${counted(total, "task")}`;
    return card(null, [
      table(columns, ...groups.map(([agent, its]) => rows(columns, its, heading(agent)))),
      pager(asked.page > 0 && turn(-1), (asked.page + 1) * size < total && turn(1), position),
    ]);
  }

  const list = await live(signal, () => own.get("/tasks", asked), draw, 10_000);
  const search = h("input.search", {
    type: "search",
    ariaLabel: "Search tasks",
    placeholder: "Search",
    value: asked.search,
    oninput: debounced(() => signal.aborted || ask({ search: search.value })),
  });
  const owners = { "": "Mine", true: "Everyone's" };
  const whose = user.is_admin && picker("Owner", owners, asked.everyone, (everyone) => ask({ everyone }));
  return [header("Tasks", { actions: [search, whose, newTask()] }), list];
}
