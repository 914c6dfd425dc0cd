// Rows of tasks, in the list and on the overview.
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/router.js";
import { exactTime, sentenceCase } from "../lib/format.js";
import { conditionBadges } from "./task-descriptions.js";
import { tone } from "./widgets.js";

/**
 * Keeps a list's rows current while they are held in place. Each request names the `ids` on show, and `update` gives
 * each row's latest state, even if it has left the list or been deleted.
 */
export class HeldRows {
  #rows = [];

  get ids() {
    return this.#rows.map((row) => row.id).join("/");
  }

  update({ rows, departed }, keepOrder) {
    const now = new Map([...rows, ...departed].map((row) => [row.id, row]));
    this.#rows = keepOrder(rows, (row) => row.id);
    return this.#rows.map((row) => now.get(row.id) ?? { ...row, conditions: ["deleted"], etag: null });
  }
}

export const taskCell = (row, subtitle) =>
  h(
    "div.task",
    h("div.name", link(path`/tasks/${row.id}`, row.name)),
    h("div.badges", conditionBadges(row)),
    h("div.subtitle", subtitle),
  );

export function recentRuns({ runs }) {
  if (!runs.length) return h("span.muted", "None yet");
  const describe = (run) => `${sentenceCase(run.state)}, ${exactTime(run.started_at)}`;
  const marks = runs.toReversed().map((run) => h(`i.${tone(run.state)}`, { title: describe(run) }));
  const byState = [...Map.groupBy(runs, (run) => run.state)];
  const counts = byState.map(([state, its]) => `${sentenceCase(state)}: ${its.length}.`);
  const ariaLabel = `${counts.join(" ")} Latest: ${describe(runs[0])}`;
  return h("span.recent-runs", { role: "img", ariaLabel }, marks);
}
