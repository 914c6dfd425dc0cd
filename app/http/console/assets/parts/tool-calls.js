// Calls to tools: one that a person must judge, one in a run's output, and the list of all of a run's calls.
import { api, parseJson, path } from "../lib/api.js";
import { revealControlCharacters } from "../lib/control-characters.js";
import { fill, h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { describeCost, describeUsage } from "./usage.js";
import { badge, card, code, lazyDisclosure, padded } from "./widgets.js";

const PAGE_SIZE = 100;
const MAX_LISTED = 500;
const EXCERPT_CHARACTERS = 160;
const LABELS = { asked: "Waiting for approval", unknown: "Outcome unknown", not_started: "Not made" };

/** Only white space is added: text that would read differently once parsed, such as 1.0, is shown as it is. */
function indented(text) {
  const bare = (each) => each.replace(/\s/g, "");
  try {
    const spaced = JSON.stringify(parseJson(text), null, 2);
    return bare(spaced) === bare(text) ? spaced : text;
  } catch {
    return text;
  }
}

const labelled = (label, text) => text && h("div.field", h("span.label", label), code(text));
const status = (state) => (state === "done" ? "done" : badge(state, LABELS[state]));
export const excerpt = (text) =>
  h("span.muted.excerpt", (text ?? "").slice(0, EXCERPT_CHARACTERS).replace(/\s+/g, " "));

export const exactCall = (name, text) => labelled(["Tool ", h("code", name)], indented(text));

/** From a `tool_start` event. The result's `end` takes the `tool_end`. */
export function liveCall({ name, arguments: given }) {
  const state = h("span.muted", "called");
  const summary = h("summary", h("code", name), excerpt(given === "{}" ? "" : given), state);
  const node = h("details.tool", summary, labelled("Arguments", given));

  function end({ failed, output, state: exactly }) {
    fill(state, status(exactly ?? (failed ? "failed" : "done")));
    if (output) node.append(revealControlCharacters(labelled("Result", output)));
  }

  return Object.assign(revealControlCharacters(node), { end });
}

function listedCall(call) {
  const { tool, grant, usage, started_at: start, finished_at: end, resolved_by: by } = call;
  const took = end && duration((new Date(end) - new Date(start)) / 1000);
  const used = usage ? [describeUsage(usage), !usage.unpriced_calls && describeCost(usage)] : [];
  const about = [call.item !== null && `item ${call.item + 1}`, grant, ...used, took, by && `resolved by ${by}`];
  const name = tool ? h("code", tool) : `The ${call.kind}`;
  return h(
    "details.tool",
    h("summary", name, excerpt(about.filter(Boolean).join(" · ")), h("span.muted", status(call.state))),
    tool && labelled("Arguments", JSON.stringify(call.arguments, null, 2)),
    labelled("Result", call.result),
  );
}

/** From the journal, which has each result whole, and what each call to a model used. */
export function callsCard(runId) {
  async function list() {
    const calls = [];
    do {
      const page = await api.get(path`/runs/${runId}/calls`, { limit: PAGE_SIZE, cursor: calls.at(-1)?.id });
      calls.push(...page);
      if (page.length < PAGE_SIZE) return calls.map(listedCall);
    } while (calls.length < MAX_LISTED);
    return [calls.map(listedCall), h("p.muted", `The first ${MAX_LISTED}. \`autonomous runs calls\` lists all.`)];
  }
  return card("Calls", padded(lazyDisclosure("Every call to the model and its tools", list)));
}
