// Lists of runs.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link, remember } from "../lib/router.js";
import { duration, secondsTaken, sentenceCase, when } from "../lib/words.js";
import { pagedList } from "./paged.js";
import { badge, empty, picker } from "./widgets.js";

const STATES = ["queued", "running", "waiting_approval", "success", "failed", "needs_review", "skipped", "cancelled"];

/** One line of the run's words, without the marks of Markdown. */
const gist = (run) => (run.error ?? run.response_preview ?? "").replace(/^(#+|-) |[*`]/gm, "");

export function runColumns({ named = true } = {}) {
  const open = (run, label) => link(path`/runs/${run.run_id}`, label);
  const summary = (run) =>
    named
      ? [h("div.name", open(run, run.task_name)), h("div.gist", gist(run))]
      : h("div.line", open(run, gist(run) || `Run ${run.run_id.slice(0, 8)}`));
  return [
    ["State", (run) => badge(run.state), "state"],
    [named ? "Task" : "Result", summary],
    ["Trigger", (run) => sentenceCase(run.trigger ?? "–"), "wide short muted"],
    ["Took", (run) => duration(secondsTaken(run)), "wide short number muted"],
    ["Started", (run) => when(run.started_at), "short number muted"],
  ];
}

/** The history at `url`, and the control that filters it. */
export async function runHistory({ signal, query }, url, { named, advice }) {
  let state = query.get("state") ?? "";
  const list = await pagedList(signal, {
    id: "run_id",
    load: (page) => api.get(url, { ...page, state }),
    columns: runColumns({ named }),
    nothing: () => (state ? empty("No runs in this state", "Choose another.") : empty("No runs yet", advice)),
  });
  const states = { "": "All states", ...Object.fromEntries(STATES.map((each) => [each, sentenceCase(each)])) };
  const filter = picker("State", states, state, (chosen) => {
    remember("state", (state = chosen));
    list.restart();
  });
  return { list, filter };
}
