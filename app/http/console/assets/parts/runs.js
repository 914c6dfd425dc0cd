// Lists of runs.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/router.js";
import { duration, sentenceCase, when, withoutAdvice } from "../lib/format.js";
import { pagedList } from "./paged.js";
import { asQuery, filterControls, filtersIn } from "./run-filters.js";
import { badge, empty } from "./widgets.js";

const MIN_SEARCH_LENGTH = 4;
const PREVIEW_CHARACTERS = 500;
const MARKDOWN_LINK = /!?\[([^\]]*)\]\([^)]*\)/g;
// A rule or a table's header line; the mark of a heading, item or quote; a table's outer bars; emphasis and code.
const MARKDOWN_MARKS = /^[ |:-]+$|^(#+|-|>) |^\||\|$|[*`]/gm;

export const isFinished = (run) => !["pending", "running"].includes(run.status);
export const runLink = (id) => id && link(path`/runs/${id}`, id.slice(0, 8));
export const triggerOf = (run) => (run.follow_up_text ? "Follow-up" : sentenceCase(run.trigger ?? "–"));

/** Time spent with the agent, without waits. A running run has none, since its current call is not counted yet. */
export function timeTaken({ state, finished_at: finished, running_seconds: seconds }) {
  if (!seconds || state === "running") return "–";
  return finished ? duration(seconds) : `${duration(seconds)} so far`;
}

const plainText = (markdown) =>
  markdown.replace(MARKDOWN_LINK, "$1").replace(MARKDOWN_MARKS, "").replaceAll("|", " · ");

/** The run's error, answer or question, as one line. */
function subtitle({ error, response_preview: preview, follow_up_text: question }) {
  const cut = !error && preview?.length >= PREVIEW_CHARACTERS ? "…" : "";
  return withoutAdvice(error) ?? plainText(preview ?? question ?? "") + cut;
}

export function runColumns({ named = true } = {}) {
  const open = (run, label) => link(path`/runs/${run.run_id}`, label);
  const shortId = (run) => run.run_id.slice(0, 8);
  const summary = (run) =>
    named
      ? [h("div.name", open(run, run.task_name)), h("div.subtitle", h("code", shortId(run)), " ", subtitle(run))]
      : h("div.line", open(run, subtitle(run) || `Run ${shortId(run)}`));
  return [
    ["State", (run) => badge(run.state), "state"],
    [named ? "Task" : "Result", summary],
    ["Trigger", triggerOf, "wide short muted"],
    ["Took", timeTaken, "wide short number muted"],
    ["Started", (run) => when(run.started_at), "short number muted"],
  ];
}

/** The history at `url`, and the controls that filter it. `tasks` promises the choices for a filter by task. */
export async function runHistory({ signal, query }, url, { named, advice, tasks }) {
  const filters = filtersIn(query);
  const tooShort = () => filters.search.trim() && filters.search.trim().length < MIN_SEARCH_LENGTH;
  function nothing() {
    if (tooShort()) return empty("Type more of the id", `At least its first ${MIN_SEARCH_LENGTH} characters.`);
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
