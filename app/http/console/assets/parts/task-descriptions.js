// A task's settings and conditions as people read them.
import { h } from "../lib/dom.js";
import { allOf, anyOf, plural, sentenceCase, when } from "../lib/format.js";
import { guideFor } from "./providers.js";
import { dollars } from "./usage.js";
import { badge } from "./widgets.js";

const LABELS = { auto_paused: "Auto-paused" };
const NOTIFY_EVENTS = {
  failure: "a run fails",
  review: "a run needs review",
  approval: "an approval is asked for or rejected",
  pause: "the task is paused",
  success: "a run succeeds",
};

const lines = (...sentences) => sentences.filter(Boolean).map((sentence) => h("p", sentence));

/** In the largest unit that gives a whole number. */
function period(seconds) {
  const [unit, size] = Object.entries({ hour: 3600, minute: 60, second: 1 }).find(([, each]) => seconds % each === 0);
  return plural(seconds / size, unit);
}

/** The most severe first. A healthy task has none. */
export const conditionBadges = ({ conditions }) => conditions.map((condition) => badge(condition, LABELS[condition]));

export function describeTrigger({ trigger, schedule_description: schedule }) {
  if (trigger.type === "webhook") return `Webhook · ${guideFor(trigger.provider).label}`;
  if (trigger.type === "event") return ["Event ", h("code", trigger.event_type)];
  return schedule ?? (trigger.schedule ? h("code", trigger.schedule) : sentenceCase(trigger.type));
}

export function describePause({ paused }) {
  if (!paused?.next_trial_at) return paused?.reason;
  const isDue = new Date(paused.next_trial_at) <= Date.now();
  return [paused.reason, " Next trial: ", isDue ? "now" : when(paused.next_trial_at), "."];
}

export function describeSchedule(task) {
  const { type, schedule: expression, missed } = task.trigger;
  if (type !== "cron" && type !== "interval") return null;
  return lines(
    [describeTrigger(task), task.schedule_description && expression && [" · ", h("code", expression)]],
    missed === "skip" ? "Times that are missed in downtime are skipped." : "After downtime, it runs once to catch up.",
  );
}

export function describeFilter({ trigger }) {
  const { type, filter, condition, payload_schema: schema, required_inputs: required, rate_limit: rate } = trigger;
  if (type !== "webhook" && type !== "event") return null;
  const matches = ({ source, field, values }) => [
    source === "header" ? "the header " : "the field ",
    h("code", field),
    ` is ${anyOf(values.map((value) => `“${value}”`))}`,
  ];
  const tests = [
    ...(filter?.conditions.map(matches) ?? []),
    condition && [h("code", condition), " is true"],
    schema && "the body fits its schema",
    required.length > 0 && `the body gives ${allOf(required)}`,
  ].filter(Boolean);
  const joined = tests.map((test, index) => [index > 0 && ", and ", test]);
  return lines(
    tests.length ? ["Runs only if ", joined, "."] : "None: any delivery can start a run.",
    trigger.debounce && `Deliveries less than ${period(trigger.debounce.seconds)} apart make one run.`,
    rate && `At most ${plural(rate.limit, "run")} within ${period(rate.seconds)}.`,
  );
}

export function describeBudget({ task: { budget }, default_failure_limit: defaultLimit, owner_runs_per_day: shared }) {
  const [daily, failures] = [budget?.max_runs_per_day, budget?.max_consecutive_failures ?? defaultLimit];
  const caps = ["run", "day", "month"].flatMap((unit) => {
    const cap = budget?.[`max_cost_per_${unit}`];
    return cap ? `${dollars(cap)} a ${unit}` : [];
  });
  return lines(
    caps.length > 0 && `Stops at a cost of ${anyOf(caps)}.`,
    daily ? `At most ${plural(daily, "run")} a day (UTC).` : !shared && "Any number of runs a day.",
    shared && `The owner's tasks share ${plural(shared, "run")} a day (UTC).`,
    failures ? `Pauses after ${plural(failures, "failed run")} in a row.` : "Failures never pause it.",
  );
}

export function describeNotifications({ notify }) {
  if (!notify) return "Nobody is told.";
  return [
    `Tells ${allOf(notify.to)} when ${anyOf(notify.events.map((event) => NOTIFY_EVENTS[event]))}.`,
    notify.when && [" A success is sent only if ", h("code", notify.when), " is true."],
  ];
}
