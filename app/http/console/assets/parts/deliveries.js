// A task's delivery log, with replay, and a test that runs nothing.
import { api, parseJson, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, link, remember } from "../lib/router.js";
import { exactTime, sentenceCase, when } from "../lib/format.js";
import { json, paragraph } from "./controls.js";
import { columns, Fields, form, submit } from "./form.js";
import { pagedList } from "./paged.js";
import { guideFor } from "./providers.js";
import { keepTyping } from "./unsaved.js";
import { badge, button, card, code, dialog, empty, facts, notice, padded, picker } from "./widgets.js";

const OUTCOMES = ["accepted", "duplicate", "filtered", "rejected", "over_capacity"];

const titled = (title, value) => h("div.field", h("span.label", title), code(value));

function readable(body) {
  try {
    return parseJson(body);
  } catch {
    return body;
  }
}

async function inspect({ id: taskId, etag }, { id }) {
  const url = path`/tasks/${taskId}/deliveries/${id}`;
  const delivery = await api.get(url);
  async function replay() {
    const { run_id: run } = await api.create(`${url}/replay`, undefined, { ifMatch: etag });
    go(path`/runs/${run}`);
  }
  const kept = delivery.body !== null;
  dialog("Delivery", (close) => [
    facts({ Outcome: badge(delivery.outcome), Received: exactTime(delivery.received_at), Event: delivery.event }),
    delivery.reason && notice("info", delivery.reason),
    Object.keys(delivery.headers).length > 0 && titled("Headers", delivery.headers),
    kept ? titled("Body", readable(delivery.body)) : h("p.muted", "Its body was not kept, so it cannot be replayed."),
    h("div.actions.end", button("Close", close), kept && button("Replay", replay, "primary")),
  ]);
}

/** `shown` gives the task's row as the page now shows it. */
export async function deliveryLog({ signal, query, id }, shown) {
  let outcome = OUTCOMES.find((each) => each === query.get("outcome")) ?? "";
  const openRun = ({ run_id: run }) => run && link(path`/runs/${run}`, "Open run");
  const summary = (each) => [
    h("div.name", each.event ?? "Delivery", each.count > 1 && ` × ${each.count}`, each.replay_of && " (replay)"),
    h("div.muted", each.reason),
    h("div.muted.phone-only", when(each.received_at), each.run_id && " · ", openRun(each)),
  ];
  const list = await pagedList(signal, {
    load: (page) => api.get(path`/tasks/${id}/deliveries`, { ...page, outcome }),
    columns: [
      ["Outcome", (each) => badge(each.outcome), "state"],
      ["Event", summary],
      ["Run", openRun, "wide short"],
      ["Received", (each) => when(each.received_at), "wide short number muted"],
      ["Details", (each) => button("Inspect", () => inspect(shown(), each)), "short number unnamed"],
    ],
    nothing: () => empty("No deliveries", "Each request to this task is listed here, with what became of it and why."),
  });
  const choices = { "": "All outcomes", ...Object.fromEntries(OUTCOMES.map((each) => [each, sentenceCase(each)])) };
  const filter = picker("Outcome", choices, outcome, (chosen) => {
    remember("outcome", (outcome = chosen));
    list.restart();
  });
  return [h("div.toolbar", h("h2", "Delivery log"), filter), list];
}

export function testCard(task) {
  const { body, headers } = guideFor(task.trigger.provider).sample;
  const fields = new Fields({ body: JSON.stringify(body, null, 2), headers });
  const output = h("div.stack", { role: "status" });

  async function test() {
    fill(output);
    const sample = fields.applyTo();
    const result = await api.query(path`/tasks/${task.id}/test`, { ...sample, headers: sample.headers ?? {} });
    const outcome = result.fires ? "This would start a run. " : "No run. ";
    fill(output, [
      notice(result.reason ? "warning" : "success", outcome, result.reason),
      Object.keys(result.inputs ?? {}).length > 0 && titled("Inputs", result.inputs),
      result.message && titled("The agent would be sent", result.message),
    ]);
  }

  const content = [
    h("p.muted", "See what the trigger makes of a sample. Nothing runs, and no signature is needed."),
    columns(
      fields.add("body", "Body", paragraph, { mono: true, lines: 9 }),
      fields.add("headers", "Headers", json, { lines: 9, secret: true }),
    ),
  ];
  const sample = form(() => [fields], test, content, submit("Test"));
  keepTyping(sample, `test ${task.id}`, fields);
  return card("Test a delivery", padded(sample, output));
}
