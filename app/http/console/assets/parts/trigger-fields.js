// The part of the task form that depends on the kind of trigger.
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { debounced } from "../lib/live.js";
import { choice, json, names, number, text } from "./controls.js";
import { filterFields } from "./filter-fields.js";
import { columns } from "./form.js";
import { guideFor } from "./providers.js";
import { disclosure } from "./widgets.js";

const TIME = { weekday: "short", day: "numeric", month: "short", hour: "numeric", minute: "2-digit" };

function preview(schedule, zone, taskId) {
  const node = h("div.preview", { role: "status" });
  const asked = () => ({ schedule: schedule.read(), timezone: zone.read(), count: 4, task_id: taskId });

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
  queueMicrotask(update); // once anything that was typed before has been restored
  return node;
}

const missed = (fields) =>
  fields.add("missed", "After downtime", choice, {
    choices: { once: "Run the newest missed time", skip: "Skip missed times" },
  });

function cron(fields, { taskId }) {
  const zones = Object.fromEntries(["UTC", ...Intl.supportedValuesOf("timeZone")].map((name) => [name, ""]));
  const schedule = fields.add("schedule", "Cron expression", text, {
    mono: true,
    blank: "",
    hint: "Minute, hour, day, month, weekday.",
  });
  const zone = fields.add("timezone", "Time zone", text, { suggestions: zones, blank: "UTC" });
  return [columns(schedule, zone), preview(schedule, zone, taskId)];
}

const interval = (fields) =>
  columns(
    fields.add("hours", "Hours", number),
    fields.add("minutes", "Minutes", number),
    fields.add("seconds", "Seconds", number),
  );

const rules = (fields) =>
  disclosure("Condition, mappings, debounce and rate limit", [
    fields.add("condition", "Condition", text, {
      mono: true,
      placeholder: "pull_request.draft == `false`",
      hint: "JMESPath over the body. Only a true result starts a run.",
    }),
    fields.add("input_mappings", "Input mappings", json, {
      placeholder: '{ "number": "pull_request.number" }',
      hint: "For each input, the path of the field to copy.",
    }),
    fields.add("required_inputs", "Required inputs", names, { hint: "Separated by commas." }),
    fields.add("payload_schema", "Payload schema", json, { hint: "A JSON Schema that the body must fit." }),
    columns(
      fields.add("debounce.seconds", "Debounce (seconds)", number, {
        leads: true,
        hint: "A burst becomes one run. Blank for none.",
      }),
      fields.add("debounce.key", "Debounce key", text, { mono: true, hint: "JMESPath." }),
      fields.add("debounce.max_wait_seconds", "Longest wait (seconds)", number),
    ),
    columns(
      fields.add("rate_limit.limit", "Rate limit (runs)", number, { leads: true, hint: "Blank for none." }),
      fields.add("rate_limit.seconds", "Per (seconds)", number, { placeholder: "60" }),
    ),
  ]);

function webhook(fields, { providers }) {
  const choices = Object.fromEntries(Object.keys(providers).map((name) => [name, guideFor(name).label]));
  const provider = fields.add("provider", "Provider", choice, {
    choices,
    hint: !("has_secret" in fields.source) && "The URL and secret come after you save.",
  });
  return [
    provider,
    filterFields(fields, provider, providers),
    disclosure("Deduplication and credentials", [
      columns(
        fields.add("dedup_header", "Deduplication header", text, { mono: true }),
        fields.add("secret_name", "Operator's secret", text, { hint: "Agentfleet only." }),
        fields.add("client_id", "OAuth client", text, { hint: "Agentfleet only." }),
      ),
    ]),
  ];
}

const event = (fields) =>
  fields.add("event_type", "Event type", text, { mono: true, blank: "", placeholder: "com.example.deployed" });

/** What several kinds have in common, and so keep when one is changed for another. `keys` has words for a loss. */
export const SHARED = {
  timed: { layout: missed, keys: { missed: null } },
  inbound: {
    layout: rules,
    keys: {
      condition: "its condition",
      input_mappings: "its input mappings",
      required_inputs: "its required inputs",
      payload_schema: "its payload schema",
      debounce: "its debounce",
      rate_limit: "its rate limit",
    },
  },
};

export const TRIGGERS = {
  cron: {
    label: "Schedule",
    layout: cron,
    shares: "timed",
    fresh: () => ({ schedule: "0 9 * * mon-fri", timezone: Intl.DateTimeFormat().resolvedOptions().timeZone }),
  },
  interval: { label: "Interval", layout: interval, shares: "timed", fresh: () => ({ hours: 1 }) },
  webhook: {
    label: "Webhook",
    layout: webhook,
    shares: "inbound",
    fresh: ({ providers }) => ({ provider: Object.keys(providers)[0] }),
  },
  event: { label: "Event", layout: event, shares: "inbound", fresh: () => ({ event_type: "" }) },
  manual: { label: "Manual", layout: () => h("p.hint", "It runs only when you start it."), fresh: () => ({}) },
};
