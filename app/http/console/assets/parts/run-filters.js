// The controls that narrow a list of runs. What they hold is in the address, so Back and a reload keep it.
import { h } from "../lib/dom.js";
import { debounced } from "../lib/live.js";
import { remember } from "../lib/router.js";
import { sentenceCase } from "../lib/format.js";
import { picker } from "./widgets.js";

const STATES = ["queued", "running", "waiting_approval", "success", "failed", "needs_review", "skipped", "cancelled"];
const NAMES = ["search", "task", "state", "from", "to"];

export const filtersIn = (query) => Object.fromEntries(NAMES.map((name) => [name, query.get(name) ?? ""]));

/** A date means a whole local day. A link can give an exact time instead. */
function instant(text, daysLater = 0) {
  const exact = text.includes("T");
  const date = new Date(exact ? text : `${text}T00:00`);
  if (!exact) date.setDate(date.getDate() + daysLater);
  return date.getFullYear() >= 1970 && date.getFullYear() <= 9999 ? date : null; // a year is typed digit by digit
}

/** As the API takes them. */
export const asQuery = ({ search, task, state, from, to }) => ({
  search: search.trim(),
  task_id: task,
  state,
  since: instant(from)?.toISOString(),
  until: instant(to, 1)?.toISOString(),
});

function dateField(label, value, choose) {
  const exact = value.includes("T") && instant(value);
  const local = exact && new Date(exact - exact.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  const input = h("input.picker", { type: exact ? "datetime-local" : "date", value: local || value });
  input.onchange = () => choose(input.value);
  return h("label", h("span.muted", label), input);
}

/** Changes `filters`, and then calls `changed`. `tasks` are pairs of an id and a name, for a list of several tasks. */
export function filterControls(filters, tasks, changed, signal) {
  const choose = (name) => (value) => {
    if (signal.aborted) return;
    remember(name, (filters[name] = value));
    changed();
  };
  const search = h("input.search", {
    type: "search",
    ariaLabel: "Search by run id",
    placeholder: "Run id",
    maxLength: 200,
    value: filters.search,
    oninput: debounced(() => choose("search")(search.value)),
  });
  const states = { "": "All states", ...Object.fromEntries(STATES.map((each) => [each, sentenceCase(each)])) };
  const named = { "": "All tasks", ...Object.fromEntries(tasks ?? []) };
  named[filters.task] ??= filters.task;
  return h(
    "div.filters",
    search,
    tasks && picker("Task", named, filters.task, choose("task")),
    picker("State", states, filters.state, choose("state")),
    dateField("From", filters.from, choose("from")),
    dateField("To", filters.to, choose("to")),
  );
}
