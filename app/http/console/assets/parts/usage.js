// The tokens that models used, and their cost. Days are in UTC, as the caps count them.
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { plural } from "../lib/format.js";
import { figures } from "./chart.js";
import { plot } from "./plot.js";
import { card } from "./widgets.js";

const DAY = 86_400_000;
const compact = new Intl.NumberFormat("en", { notation: "compact" });
const dayOf = (time) => new Date(time).toISOString().slice(0, 10);
const dayName = (day) => new Date(day).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" });
const sum = (items, field) => items.reduce((total, each) => total + each[field], 0);

export const lastDays = (count) => ({ since: dayOf(Date.now() - (count - 1) * DAY), until: dayOf(Date.now()) });

/** `offset` -1 is the month before this one. */
export function month(offset = 0) {
  const [year, index] = [new Date().getUTCFullYear(), new Date().getUTCMonth() + offset];
  return { since: dayOf(Date.UTC(year, index, 1)), until: dayOf(Date.UTC(year, index + 1, 0)) };
}

/** In cents, or to two digits where that would show too little. */
export function dollars(cost) {
  const decimals = cost >= 0.1 || !cost ? 2 : 1 - Math.floor(Math.log10(cost));
  return `$${cost.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: decimals })}`;
}

export function describeCost({ known_cost: known, unpriced_calls: unpriced }) {
  if (!unpriced) return dollars(known);
  return known ? `At least ${dollars(known)}` : "Not known";
}

const describeTokens = (input, output) => `${input.toLocaleString()} tokens in, ${output.toLocaleString()} out`;

export const describeUsage = (usage) =>
  `${usage.estimated_calls ? "About " : ""}${describeTokens(usage.input_tokens, usage.output_tokens)}`;

const costOf = (days) =>
  describeCost({ known_cost: sum(days, "known_cost"), unpriced_calls: sum(days, "unpriced_calls") });
const step = (amount) => 10 ** Math.floor(Math.log10(amount / 2));

const COST = {
  title: "Cost",
  legend: {},
  parts: (days) => [["median", sum(days, "known_cost")]],
  describe: costOf,
  scale: dollars,
  step,
};

const TOKENS = {
  title: "Tokens",
  legend: { median: "Input", tail: "Cached input", good: "Output" },
  parts: (days) => [
    ["tail", sum(days, "cache_read_tokens")],
    ["median", sum(days, "input_tokens") - sum(days, "cache_read_tokens")],
    ["good", sum(days, "output_tokens")],
  ],
  describe: (days) => describeTokens(sum(days, "input_tokens"), sum(days, "output_tokens")),
  scale: compact.format,
  step,
};

function charts({ since, until, total, by_day: days }) {
  const buckets = Array.from({ length: (new Date(until) - new Date(since)) / DAY + 1 }, (_, index) => {
    const day = dayOf(Date.parse(since) + index * DAY);
    return { label: dayName(day), items: days.filter((each) => each.day === day) };
  });
  const ticks = [0, buckets.length >> 1, -1].map((index) => buckets.at(index).label);
  return h("div.charts", total.known_cost > 0 && plot(COST, buckets, ticks), plot(TOKENS, buckets, ticks));
}

function caveats({ unpriced_calls: unpriced, estimated_calls: estimated }) {
  const sentences = [
    unpriced > 0 && `The cost leaves out ${plural(unpriced, "call")} with no known price. `,
    estimated > 0 && `The tokens of ${plural(estimated, "call")} are estimated, since the host gave no count.`,
  ];
  return sentences.some(Boolean) && h("p.hint.padded", sentences);
}

/** `first` are figures to show before those that every period has. */
export function usageSummary(report, first) {
  const { total } = report;
  const tokens = [compact.format(total.input_tokens + total.output_tokens)];
  const numbers = figures({ ...first, Tokens: tokens, "Calls to models": [total.calls.toLocaleString()] });
  return h("div", numbers, total.calls > 0 && charts(report), caveats(total));
}

/** Nothing, for a task that has called no model this month and has no cap on a day or a month. */
export async function taskUsageCard({ signal, id }, shown) {
  const load = async () => [await api.get("/usage", { task_id: id, ...month() }), shown().task?.budget];
  function draw([report, budget]) {
    const [daily, monthly] = [budget?.max_cost_per_day, budget?.max_cost_per_month];
    const named = (period, cap) => (cap ? `${period}, of ${dollars(cap)}` : period);
    const today = report.by_day.filter(({ day }) => day === dayOf(Date.now()));
    const spent = {
      [named("Today", daily)]: [costOf(today)],
      [named("This month", monthly)]: [describeCost(report.total)],
    };
    return Boolean(report.total.calls || daily || monthly) && card("Usage this month", usageSummary(report, spent));
  }
  return live(signal, load, draw, 15_000);
}
