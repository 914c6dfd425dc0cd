// Trying a task's unsaved changes on its past runs, and the results side by side.
import { api, path } from "../lib/api.js";
import { revealControlCharacters } from "../lib/control-characters.js";
import { fill, h } from "../lib/dom.js";
import { allOf, exactTime, plural, when } from "../lib/format.js";
import { live, poll, section } from "../lib/live.js";
import { link } from "../lib/router.js";
import { checkbox, number } from "./controls.js";
import { formDialog } from "./form.js";
import { exactCall } from "./tool-calls.js";
import { describeCost, describeUsage } from "./usage.js";
import { valueView } from "./value.js";
import { badge, button, card, dialog, empty, facts, notice, rows, table } from "./widgets.js";

const POLL_MS = 1500;

const spent = (usage) => `${describeUsage(usage)}, cost ${describeCost(usage).toLowerCase()}`;
const labelled = (label, content) => content && h("div.field", h("span.label", label), content);

function writeList({ writes, write_count: count }) {
  const write = (each) => [
    exactCall(each.tool, each.arguments),
    each.needs_approval && h("p.muted", "This call asks for approval first."),
  ];
  if (!count) return h("p.muted", "No writes.");
  return [writes.map(write), count > writes.length && h("p.muted", `And ${count - writes.length} more.`)];
}

const side = (title, writesTitle, it) =>
  h(
    "section.stack",
    h("div.inline", h("h3", title), badge(it.state)),
    it.error && h("p.muted.verbatim", it.error),
    it.output === null
      ? labelled("Answer", it.answer && h("p.verbatim", it.answer))
      : labelled("Output", valueView(it.output)),
    it.gates.length > 0 && h("p.muted", `Asks for approval before ${allOf(it.gates)}.`),
    labelled(writesTitle, h("div.stack", writeList(it))),
    it.usage && h("p.muted", spent(it.usage)),
  );

function resultView({ run_id: runId, time, before, after, differences, live_reads: fresh }) {
  const differs = differences.length > 0;
  const verdict = differs ? badge("pending", `Differs in ${allOf(differences)}`) : badge("same", "The same");
  const sides = h("div.columns", side("Before", "Writes", before), side("After", "Writes, not made", after));
  return h(
    "details.disclosure",
    { open: differs },
    h("summary", `Run of ${exactTime(time)} `, verdict),
    h(
      "div.stack",
      revealControlCharacters(sides),
      h("p.muted", link(path`/runs/${runId}`, "The past run"), [
        fresh > 0 && ` has no result for ${plural(fresh, "read")}, which saw today's data.`,
      ]),
    ),
  );
}

function summary({ state, error, results, run_ids: all, usage_before: before, usage_after: after }) {
  const count = (test) => String(results.filter(({ differences }) => test(differences)).length);
  return [
    facts({
      State: badge(state),
      "Runs tried": `${results.length} of ${all.length}`,
      "That differ": count((each) => each.length),
      "In their writes": count((each) => each.includes("writes")),
    }),
    h("div.columns", facts({ Before: spent(before) }), facts({ After: spent(after) })),
    error && notice("warning", error),
  ];
}

/** Results are only ever added, so what the reader has opened or closed stays so. */
function showComparison({ id, task_id: taskId }) {
  const url = path`/tasks/${taskId}/comparisons/${id}`;
  const [top, list, following] = [section(), h("div.stack"), new AbortController()];
  const stop = button("Stop comparing", () => api.post(`${url}/cancel`), "danger", { hidden: true });

  function show(comparison) {
    top.show(comparison, summary);
    list.append(...comparison.results.slice(list.children.length).map(resultView));
    stop.hidden = comparison.state !== "running";
    if (stop.hidden) following.abort();
  }

  const status = h("div");
  dialog("Comparison with past runs", (close) => [
    h("div.stack.comparison", status, top, list),
    h("div.actions.end", stop, button("Close", close)),
  ]);
  list.closest("dialog").addEventListener("close", () => following.abort());
  return poll(following.signal, () => api.get(url), show, POLL_MS).then((outdated) => fill(status, outdated));
}

export async function compareDialog(taskId, task) {
  const playbook = task.playbook && (await api.get(path`/playbooks/${task.playbook.id}`));
  const layout = (fields) => [
    h("p.muted", "Runs the task as this form has it. Nothing is saved and no write is made, but models are paid for."),
    fields.add("last", "How many of the latest runs", number),
    playbook?.unpublished_changes && fields.add("draft", "Use the playbook's unpublished draft", checkbox),
  ];

  async function start({ last, draft }) {
    const { name, dynamic_agent_id, inputs, steps } = playbook ?? {};
    const body = { task, last, playbook: draft ? { name, dynamic_agent_id, inputs, steps } : null };
    await showComparison(await api.create(path`/tasks/${taskId}/comparisons`, body));
  }

  formDialog("Compare with past runs", "Compare", { last: 20, draft: false }, layout, start);
}

const COLUMNS = [
  ["Started", (each) => when(each.created_at)],
  ["By", (each) => each.requested_by, "wide"],
  ["Runs", (each) => each.run_ids.length],
  ["State", (each) => badge(each.state)],
  ["Results", (each) => button("Show", () => showComparison(each))],
];

/** A task's tab. */
export function comparisonList({ signal, id }) {
  const none = () => empty("No comparisons", "Edit the task, and try the change on past runs before you save it.");
  const draw = (all) => card(null, all.length ? table(COLUMNS, rows(COLUMNS, all)) : none());
  return live(signal, () => api.get(path`/tasks/${id}/comparisons`), draw);
}
