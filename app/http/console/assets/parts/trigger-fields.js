// The part of the task form that depends on the kind of trigger.
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { debounced } from "../lib/live.js";
import { sentenceCase } from "../lib/format.js";
import { checkbox, choice, json, names, number, text } from "./controls.js";
import { filterFields } from "./filter-fields.js";
import { columns } from "./form.js";
import { guideFor } from "./providers.js";
import { disclosure } from "./widgets.js";

const TIME = { weekday: "short", day: "numeric", month: "short", hour: "numeric", minute: "2-digit" };

function preview(schedule, zone, taskId) {
  const node = h("div.preview", { role: "status" });
  const request = () => ({ schedule: schedule.read(), timezone: zone.read(), count: 4, task_id: taskId });

  async function update() {
    const sent = request();
    const reply = await api.query("/schedules/preview", sent).catch((error) => ({ problem: error.message }));
    if (JSON.stringify(sent) !== JSON.stringify(request())) return;
    // The clock in the schedule's own zone is in the text, before the offset.
    const clock = (at) => new Date(`${at.slice(0, 19)}Z`).toLocaleString([], { ...TIME, timeZone: "UTC" });
    fill(node, [
      reply.description && h("strong", reply.description),
      reply.times && h("ul", ...reply.times.map((at) => h("li", clock(at)))),
      reply.problem && h("p.problem", reply.problem),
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

/** Shows 1800 seconds as 30 minutes. The three fields are therefore saved together, or not at all. */
function interval(fields) {
  const { hours, minutes, seconds } = fields.source;
  const total = 3600 * (hours ?? 0) + 60 * (minutes ?? 0) + (seconds ?? 0);
  const shown = { hours: Math.floor(total / 3600), minutes: Math.floor(total / 60) % 60, seconds: total % 60 };
  const saveIf = () => units.some(({ input }) => input.value !== String(shown[input.name] || ""));
  const units = Object.entries(shown).map(([name, count]) =>
    fields.add(name, sentenceCase(name), () => number(count || null), { saveIf }),
  );
  return columns(units);
}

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
        dropsParent: true,
        hint: "A burst becomes one run. Blank for none.",
      }),
      fields.add("debounce.key", "Debounce key", text, { mono: true, hint: "JMESPath." }),
      fields.add("debounce.max_wait_seconds", "Longest wait (seconds)", number),
    ),
    columns(
      fields.add("rate_limit.limit", "Rate limit (runs)", number, { dropsParent: true, hint: "Blank for none." }),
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
    fields.add("include_own_actions", "Also run for what agents did", checkbox, {
      hint: "Deliveries that the agents' own accounts cause are otherwise filtered, since they can start a loop.",
    }),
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

/** Fields that several kinds share, and that survive a change between them. `keys` describes each for `losses`. */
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
