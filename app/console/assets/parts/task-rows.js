// Rows of tasks, in the list and on the overview.
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/router.js";
import { exactly, sentenceCase } from "../lib/words.js";
import { conditionBadges } from "./task-words.js";
import { tone } from "./widgets.js";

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
  return h("span.streak", { role: "img", ariaLabel: `${failed} of ${runs.length} failed. Latest: ${told(runs[0])}` }, marks);
}
