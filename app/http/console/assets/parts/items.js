// The items of a step that has `for_each`, on its run's page.
import { api, path } from "../lib/api.js";
import { revealControlCharacters } from "../lib/control-characters.js";
import { fill, h } from "../lib/dom.js";
import { withoutLayoutShift } from "../lib/layout-shift.js";
import { plural, sentenceCase, withoutAdvice } from "../lib/format.js";
import { section } from "../lib/live.js";
import { markdown } from "./markdown.js";
import { excerpt, liveCall } from "./tool-calls.js";
import { describeCost, describeUsage } from "./usage.js";
import { valueView } from "./value.js";
import { badge, code, notice, pager, picker } from "./widgets.js";

const PAGE_SIZE = 20;

function toolCalls(transcript) {
  const calls = new Map();
  for (const { kind, call_id: id, name, text, failed, state } of transcript) {
    if (kind === "tool_start") calls.set(id, liveCall({ name, arguments: text }));
    if (kind === "tool_end") calls.get(id)?.end({ output: text, failed, state: state || null });
  }
  return [...calls.values()];
}

function describeItem({ value, attempts, usage, error, state, transcript, result, output }, step) {
  const about = [plural(attempts.length, "attempt"), usage && describeUsage(usage), usage?.cost && describeCost(usage)];
  const answer = output === null ? result && (step.tool ? code : markdown)(result) : valueView(output);
  return [
    h("div.field", h("span.label", "Item"), valueView(value)),
    toolCalls(transcript),
    answer && h("div.field", h("span.label", "Result"), answer),
    error && (state === "skipped" ? h("p.muted", error) : notice("error", withoutAdvice(error))),
    attempts.length > 0 && h("p.muted", about.filter(Boolean).join(" · ")),
  ];
}

/** It is read whole when it is opened. The result's `update` takes a later state of the item. */
function itemRow(route, step) {
  const [summary, body] = [h("summary"), h("div.stack")];
  const node = h("details.tool", { ontoggle: load }, summary, body);
  let shown;

  async function load() {
    const content = node.open && (await api.get(route).then((item) => describeItem(item, step), failed));
    if (content) revealControlCharacters(fill(body, content));
  }

  function update(item) {
    const text = JSON.stringify(item);
    if (text === shown) return;
    shown = text;
    const value = typeof item.value === "string" ? item.value : JSON.stringify(item.value);
    revealControlCharacters(fill(summary, h("span", `Item ${item.index + 1}`), excerpt(value), badge(item.state)));
    load();
  }
  return Object.assign(node, { update });
}

const failed = (error) => notice("error", error.message);

/** The result's `update` takes the step as the run has it now. */
export function itemList(runId, stepIndex) {
  const route = path`/runs/${runId}/steps/${stepIndex}/items`;
  const [filter, list, footer, rows] = [section(), section(), section(), new Map()];
  let [step, state, cursors, latest] = [null, "", [], 0];

  function goTo(nextCursors, nextState = state) {
    [cursors, state] = [nextCursors, nextState];
    return load();
  }

  function draw(found) {
    const items = found.slice(0, PAGE_SIZE);
    for (const item of items) {
      if (!rows.has(item.index)) rows.set(item.index, itemRow(`${route}/${item.index}`, step));
      rows.get(item.index).update(item);
    }
    const indexes = items.map((item) => item.index);
    list.show(indexes, () => h("div", ...indexes.map((index) => rows.get(index))));
    const back = cursors.length > 0 && (() => goTo(cursors.slice(0, -1)));
    const forward = found.length > PAGE_SIZE && (() => goTo([...cursors, indexes.at(-1)]));
    footer.show([cursors, indexes, found.length], () => pager(back, forward, `Page ${cursors.length + 1}`));
  }

  async function load() {
    const request = ++latest;
    const query = { limit: PAGE_SIZE + 1, cursor: cursors.at(-1), state: state || undefined };
    const found = await api.get(route, query).catch(() => null); // the page's own poll reports an outage
    if (found && request === latest) withoutLayoutShift(() => draw(found));
  }

  function update(later, underWay) {
    const counts = later.item_states;
    const changed = JSON.stringify(counts) !== JSON.stringify(step?.item_states);
    step = later;
    filter.show(counts, () => {
      const states = [...new Set([...Object.keys(counts), state])].filter(Boolean);
      const named = states.map((each) => [each, sentenceCase(each)]);
      const choices = Object.fromEntries([["", plural(step.item_count, "item")], ...named]);
      const badges = Object.entries(counts).map(([each, count]) => badge(each, `${sentenceCase(each)}: ${count}`));
      return h("div.actions", picker("Show items", choices, state, (chosen) => goTo([], chosen)), badges);
    });
    if (changed || underWay || latest === 0) load();
  }
  return Object.assign(h("div.stack.items", filter, list, footer), { update });
}
