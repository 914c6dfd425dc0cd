// Outcomes and durations over a period, from the newest runs in it.
import { consoleApi } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { link, remember } from "../lib/router.js";
import { plural, duration } from "../lib/format.js";
import { plot } from "./plot.js";
import { card, picker, tone } from "./widgets.js";

const CLOCK = { hour: "numeric", minute: "2-digit" };
const DATE = { month: "short", day: "numeric" };
const PERIODS = {
  hour: { label: "Last hour", bars: 30, minutes: 2, format: CLOCK },
  day: { label: "Last 24 hours", bars: 24, minutes: 60, format: CLOCK },
  week: { label: "Last 7 days", bars: 28, minutes: 360, format: DATE },
  month: { label: "Last 30 days", bars: 30, minutes: 1440, format: DATE },
};
const OUTCOMES = { good: "Succeeded", bad: "Failed", waiting: "Need you", busy: "Under way", neutral: "Not run" };

const withOutcome = (runs, outcome) => runs.filter((run) => tone(run.state) === outcome);

function percentile(runs, share) {
  const ended = [...withOutcome(runs, "good"), ...withOutcome(runs, "bad")];
  const seconds = ended.flatMap((run) => run.seconds ?? []).sort((a, b) => a - b);
  return seconds[Math.ceil(share * seconds.length) - 1];
}

/** Buckets begin on the local clock's round times, and the last one holds the present. */
function firstStart({ bars, minutes }) {
  const [size, midnight] = [minutes * 60_000, new Date().setHours(0, 0, 0, 0)];
  return midnight + (Math.floor((Date.now() - midnight) / size) - bars + 1) * size;
}

function bucketed(runs, start, { bars, minutes }) {
  const size = minutes * 60_000;
  const buckets = Array.from({ length: bars }, (_, index) => {
    const from = new Date(start + index * size);
    return { from, label: from.toLocaleString([], { ...DATE, ...CLOCK }), items: [] };
  });
  for (const run of runs) buckets[Math.floor((new Date(run.started_at) - start) / size)]?.items.push(run);
  return buckets;
}

const outcomes = (all) => ({
  title: "Outcomes",
  legend: Object.fromEntries(Object.entries(OUTCOMES).filter(([kind]) => withOutcome(all, kind).length)),
  parts: (runs) => Object.keys(OUTCOMES).map((kind) => [kind, withOutcome(runs, kind).length]),
  describe: (runs) => `${plural(runs.length, "run")}, ${withOutcome(runs, "bad").length} failed`,
  scale: (count) => count.toLocaleString(),
  step: (count) => (count > 20 ? 5 : 1),
});

const DURATIONS = {
  title: "Durations",
  legend: { median: "Median", tail: "95th percentile" },
  parts: (runs) => [
    ["median", percentile(runs, 0.5)],
    ["tail", percentile(runs, 0.95) - percentile(runs, 0.5)],
  ],
  describe: (runs) => `median ${duration(percentile(runs, 0.5))}, 95th percentile ${duration(percentile(runs, 0.95))}`,
  scale: (seconds) => (seconds % 60 ? `${seconds}s` : `${seconds / 60}m`),
  step: (seconds) => (seconds > 180 ? 60 : seconds > 20 ? 15 : 1),
};

/** Each is `[value, address]`: a number, and the list of what it counts if there is one. */
export function figures(named) {
  const figure = ([name, [value, to]]) => {
    const content = [h("span", name), " ", h("strong", value)];
    return to ? link(to, ...content) : h("div", content);
  };
  return h("div.figures", Object.entries(named).map(figure));
}

function draw({ runs: found, complete, start, period }, task) {
  const buckets = bucketed(found, start, period);
  const runs = buckets.flatMap((bucket) => bucket.items);
  const times = [buckets[0], buckets[buckets.length >> 1]].map(({ from }) => from.toLocaleString([], period.format));
  const ticks = [...times, "now"];
  const [good, bad] = ["good", "bad"].map((outcome) => withOutcome(runs, outcome).length);
  const list = (query) =>
    `/runs?${new URLSearchParams({ ...query, ...(task && { task }), from: new Date(start).toISOString() })}`;
  const numbers = figures({
    Runs: [runs.length.toLocaleString() + (complete ? "" : "+"), list()],
    "Success rate": [good + bad ? `${Math.floor((100 * good) / (good + bad))}%` : "–", list({ state: "success" })],
    Failed: [bad.toLocaleString(), list({ state: "failed" })],
    "Median duration": [duration(percentile(runs, 0.5)), list()],
  });
  return h(
    "div",
    numbers,
    runs.length > 0 && h("div.charts", plot(outcomes(runs), buckets, ticks), plot(DURATIONS, buckets, ticks)),
    !complete && h("p.hint.padded", `From the newest ${plural(found.length, "run")}. Earlier ones are left out.`),
  );
}

export async function activityCard({ signal, query }, taskId) {
  let chosen = Object.hasOwn(PERIODS, query.get("period")) ? query.get("period") : "day";
  async function load() {
    const period = PERIODS[chosen];
    const activity = await consoleApi.get("/activity", { hours: (period.bars * period.minutes) / 60, task_id: taskId });
    return { ...activity, period, start: firstStart(period) };
  }
  const charts = await live(signal, load, (activity) => draw(activity, taskId), 15_000);
  const labels = Object.fromEntries(Object.entries(PERIODS).map(([name, { label }]) => [name, label]));
  const choose = (name) => {
    remember("period", (chosen = name));
    charts.refresh();
  };
  return card("Activity", charts, picker("Period", labels, chosen, choose));
}
