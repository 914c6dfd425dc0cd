// Rows of tasks, in the list and on the overview.
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/router.js";
import { exactly, sentenceCase } from "../lib/words.js";
import { conditionBadges } from "./task-words.js";
import { tone } from "./widgets.js";

/**
 * A list's rows are held in their places while it is in use, and must still tell the truth. So each request names the
 * `ids` on show, and `settle` gives every row as it is now, also one that has left the list or been deleted.
 */
export class HeldRows {
  #rows = [];

  get ids() {
    return this.#rows.map((row) => row.id).join("/");
  }

  settle({ rows, departed }, steady) {
    const now = new Map([...rows, ...departed].map((row) => [row.id, row]));
    this.#rows = steady(rows, (row) => row.id);
    return this.#rows.map((row) => now.get(row.id) ?? { ...row, conditions: ["deleted"], etag: null });
  }
}

export const taskCell = (row, gist) =>
  h(
    "div.task",
    h("div.name", link(path`/tasks/${row.id}`, row.name)),
    h("div.badges", conditionBadges(row)),
    h("div.gist", gist),
  );

export function streak({ runs }) {
  if (!runs.length) return h("span.muted", "None yet");
  const told = (run) => `${sentenceCase(run.state)}, ${exactly(run.started_at)}`;
  const marks = runs.toReversed().map((run) => h(`i.${tone(run.state)}`, { title: told(run) }));
  const failed = runs.filter((run) => run.state === "failed").length;
  const ariaLabel = `${failed} of ${runs.length} failed. Latest: ${told(runs[0])}`;
  return h("span.streak", { role: "img", ariaLabel }, marks);
}
