// The part of the task form that depends on the kind of trigger.
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { debounced } from "../lib/live.js";
import { choice, json, names, number, text } from "./controls.js";
import { columns } from "./form.js";
import { guideFor } from "./providers.js";
import { repeater } from "./repeater.js";
import { disclosure } from "./widgets.js";

const ABOUT_SCHEDULE = /^The schedule/;
const TIME = { weekday: "short", day: "numeric", month: "short", hour: "numeric", minute: "2-digit" };

function preview(schedule, zone) {
  const node = h("div.preview", { role: "status" });
  const asked = () => ({ schedule: schedule.read(), timezone: zone.read(), count: 4 });

  async function update() {
    const question = asked();
    const answer = await api.ask("/schedules/preview", question).catch((error) => ({ problem: error.message }));
    if (JSON.stringify(question) !== JSON.stringify(asked())) return;
    // The clock in the schedule's own zone is in the text, before the offset.
    const clock = (at) => new Date(`${at.slice(0, 19)}Z`).toLocaleString([], { ...TIME, timeZone: "UTC" });
    fill(node, [
      answer.description && h("strong", answer.description),
      answer.times && h("ul", ...answer.times.map((at) => h("li", clock(at)))),
      answer.problem && h("p.problem", answer.problem),
    ]);
  }

  schedule.input.oninput = zone.input.oninput = debounced(update);
  update();
  return node;
}

const missed = (fields) =>
  fields.add("trigger.missed", "After downtime", choice, {
    choices: { once: "Run the newest missed time", skip: "Skip missed times" },
  });

function cron(fields) {
  const zones = Object.fromEntries(["UTC", ...Intl.supportedValuesOf("timeZone")].map((name) => [name, ""]));
  const schedule = fields.add("trigger.schedule", "Cron expression", text, {
    mono: true,
    blank: "",
    about: ABOUT_SCHEDULE,
    hint: "Minute, hour, day, month, weekday.",
  });
  const zone = fields.add("trigger.timezone", "Time zone", text, { suggestions: zones, blank: "UTC" });
  return [columns(schedule, zone, missed(fields)), preview(schedule, zone)];
}

const interval = (fields) =>
  columns(
    fields.add("trigger.hours", "Hours", number, { about: ABOUT_SCHEDULE }),
    fields.add("trigger.minutes", "Minutes", number),
    fields.add("trigger.seconds", "Seconds", number),
    missed(fields),
  );

function filter(fields) {
  const conditions = repeater(fields.source.trigger.filter?.conditions ?? [], {
    noun: "filter",
    fresh: () => ({ source: "payload", field: "", values: [] }),
    layout: (each) =>
      columns(
        each.add("source", "Look in", choice, { choices: { payload: "Payload", header: "Header" } }),
        each.add("field", "Field", text, { mono: true, blank: "", placeholder: "action" }),
        each.add("values", "Is one of", names, {
          placeholder: "opened, reopened",
          hint: "Put a value that holds a comma in double quotes.",
        }),
      ),
  });
  return [
    h("p.hint", "Without a filter, every signed delivery starts a run. With several, all must match."),
    fields.adopt("trigger.filter.conditions", conditions),
  ];
}

const rules = (fields, ...more) =>
  disclosure("Condition, mappings, debounce and rate limit", [
    fields.add("trigger.condition", "Condition", text, {
      mono: true,
      placeholder: "pull_request.draft == `false`",
      hint: "JMESPath over the body. Only a true result starts a run.",
    }),
    fields.add("trigger.input_mappings", "Input mappings", json, {
      placeholder: '{ "number": "pull_request.number" }',
      hint: "For each input, the path of the field to copy.",
    }),
    fields.add("trigger.required_inputs", "Required inputs", names, { hint: "Separated by commas." }),
    fields.add("trigger.payload_schema", "Payload schema", json, { hint: "A JSON Schema that the body must fit." }),
    columns(
      fields.add("trigger.debounce.seconds", "Debounce (seconds)", number, { hint: "A burst becomes one run." }),
      fields.add("trigger.debounce.key", "Debounce key", text, { mono: true, hint: "JMESPath." }),
      fields.add("trigger.debounce.max_wait_seconds", "Longest wait (seconds)", number),
    ),
    columns(
      fields.add("trigger.rate_limit.limit", "Rate limit (runs)", number),
      fields.add("trigger.rate_limit.seconds", "Per (seconds)", number, { placeholder: "60" }),
    ),
    more,
  ]);

function webhook(fields, providers) {
  const choices = Object.fromEntries(Object.keys(providers).map((name) => [name, guideFor(name).label]));
  return [
    fields.add("trigger.provider", "Provider", choice, { choices, hint: "The URL and secret come after you save." }),
    filter(fields),
    rules(
      fields,
      columns(
        fields.add("trigger.dedup_header", "Deduplication header", text, { mono: true }),
        fields.add("trigger.secret_name", "Operator's secret", text, { hint: "Agentfleet only." }),
        fields.add("trigger.client_id", "OAuth client", text, { hint: "Agentfleet only." }),
      ),
    ),
  ];
}

const event = (fields) => [
  fields.add("trigger.event_type", "Event type", text, { mono: true, blank: "", placeholder: "com.example.deployed" }),
  rules(fields),
];

export const TRIGGERS = {
  cron: {
    label: "Schedule",
    layout: cron,
    fresh: () => ({ schedule: "0 9 * * mon-fri", timezone: Intl.DateTimeFormat().resolvedOptions().timeZone }),
  },
  interval: { label: "Interval", layout: interval, fresh: () => ({ hours: 1 }) },
  webhook: { label: "Webhook", layout: webhook, fresh: (providers) => ({ provider: Object.keys(providers)[0] }) },
  event: { label: "Event", layout: event, fresh: () => ({ event_type: "" }) },
  manual: { label: "Manual", layout: () => h("p.hint", "It runs only when you start it."), fresh: () => ({}) },
};
