// Lists of runs.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/router.js";
import { duration, secondsTaken, sentenceCase, when, withoutAdvice } from "../lib/words.js";
import { pagedList } from "./paged.js";
import { asQuery, filterControls, filtersIn } from "./run-filters.js";
import { badge, empty } from "./widgets.js";

const SHORTEST_SEARCH = 4;
const PREVIEW_CHARACTERS = 500;

export const isFinished = (run) => !["pending", "running"].includes(run.status);
export const runLink = (id) => id && link(path`/runs/${id}`, id.slice(0, 8));

/** One line of the run's words, without the marks of Markdown. */
function gist({ error, response_preview: preview, follow_up_text: question }) {
  const cut = !error && preview?.length >= PREVIEW_CHARACTERS ? "…" : "";
  return (withoutAdvice(error) ?? preview ?? question ?? "").replace(/^(#+|-) |[*`]/gm, "") + cut;
}

export function runColumns({ named = true } = {}) {
  const open = (run, label) => link(path`/runs/${run.run_id}`, label);
  const summary = (run) =>
    named
      ? [h("div.name", open(run, run.task_name)), h("div.gist", h("code", run.run_id.slice(0, 8)), " ", gist(run))]
      : h("div.line", open(run, gist(run) || `Run ${run.run_id.slice(0, 8)}`));
  return [
    ["State", (run) => badge(run.state), "state"],
    [named ? "Task" : "Result", summary],
    ["Trigger", (run) => sentenceCase(run.trigger ?? "–"), "wide short muted"],
    ["Took", (run) => duration(secondsTaken(run)), "wide short number muted"],
    ["Started", (run) => when(run.started_at), "short number muted"],
  ];
}

/** The history at `url`, and the controls that filter it. `tasks` promises the choices for a filter by task. */
export async function runHistory({ signal, query }, url, { named, advice, tasks }) {
  const filters = filtersIn(query);
  const tooShort = () => filters.search.trim() && filters.search.trim().length < SHORTEST_SEARCH;
  function nothing() {
    if (tooShort()) return empty("Type more of the id", `At least its first ${SHORTEST_SEARCH} characters.`);
    if (Object.values(filters).some(Boolean)) return empty("No run matches", "Change or clear a filter.");
    return empty("No runs yet", advice);
  }
  const load = async (page) => (tooShort() ? [] : api.get(url, { ...page, ...asQuery(filters) }));
  const [list, choices] = await Promise.all([
    pagedList(signal, { id: "run_id", load, columns: runColumns({ named }), nothing }),
    tasks,
  ]);
  return { list, filter: filterControls(filters, choices, list.restart, signal) };
}
