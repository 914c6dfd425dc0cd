// What a run's page says of the run, beside its output.
import { api, path } from "../lib/api.js";
import { revealControlCharacters } from "../lib/control-characters.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/router.js";
import { exactTime, withoutAdvice } from "../lib/format.js";
import { playbookLink } from "./playbook-choice.js";
import { wasDismissed, writeInDoubt } from "./review.js";
import { runLink, timeTaken, triggerOf } from "./runs.js";
import { describeCost, describeUsage } from "./usage.js";
import { card, code, disclosure, external, facts, lazyDisclosure, notice, padded } from "./widgets.js";

const HOOKS = {
  fallback: "starting the fallback",
  notification: "sending the notification",
  chat: "writing to the chat",
  webex_thread: "recording the Webex thread",
  disable_task: "disabling the task",
  failure_pause: "counting the failure towards a pause",
  agent_check: "checking the agent",
  stop_agent: "stopping the agent",
};

const revisionLink = ({ task_id: task, task_revision: number }) =>
  number && link(path`/tasks/${task}/revisions?revision=${number}`, String(number));

export const runFacts = (run, playbookName, temporal) =>
  facts({
    Owner: run.owner_id,
    Trigger: run.trigger && [triggerOf(run), run.requested_by && `, by ${run.requested_by}`],
    [run.trigger && !run.attempts.length ? "Queued" : "Started"]: exactTime(run.started_at),
    Took: timeTaken(run),
    Usage: run.usage && describeUsage(run.usage),
    Cost: run.usage && describeCost(run.usage),
    Revision: revisionLink(run),
    Playbook: run.playbook && playbookLink(run.playbook, playbookName),
    "Last success": runLink(run.previous?.run_id),
    Follows: runLink(run.parent_run_id),
    "Replaced by": runLink(run.superseded_by),
    Temporal: temporal && external(temporal + path`/workflows/task-${run.task_id}`, "Workflow", "link"),
  });

function reason(run) {
  const { waiting, error, state } = run;
  const ahead = waiting?.behind_run_id && [" See run ", runLink(waiting.behind_run_id), "."];
  if (waiting) return notice("info", waiting.message, ahead);
  if (wasDismissed(run)) return notice("info", `Dismissed by ${run.cancelled_by}. `, withoutAdvice(error));
  if (state === "running" && run.cancelled_by) return notice("info", `Being cancelled by ${run.cancelled_by}.`);
  if (writeInDoubt(run)) return null; // its card says why
  return error && notice({ failed: "error", needs_review: "warning" }[state] ?? "info", error);
}

function failedHooks({ failed_hooks: failed, hooks_due_at: due }) {
  const what = failed.map((hook) => HOOKS[hook] ?? hook).join(", ");
  const next = due ? `It is tried again at ${exactTime(due)}.` : "It has been given up.";
  return what && notice("warning", `What should follow from this run has failed: ${what}. ${next}`);
}

export const runNotices = (run) => [reason(run), failedHooks(run)];

export function requestCard(run) {
  const sent = run.message ?? run.request_prompt;
  const parts = [
    sent && disclosure("Prompt", code(sent)),
    Object.keys(run.inputs).length > 0 && disclosure("Inputs", code(run.inputs)),
  ];
  return parts.some(Boolean) && card("Request", padded(parts));
}

export function deliveryCard({ task_id: task, delivery }) {
  async function content() {
    const { headers, body } = await api.get(path`/tasks/${task}/deliveries/${delivery.id}`);
    const kept = body === null ? h("p.muted", "The body has expired.") : code(body);
    return [Object.keys(headers).length > 0 && code(headers), kept];
  }
  const named = facts({ Received: exactTime(delivery.received_at), Source: delivery.source, Event: delivery.event });
  const log = link(path`/tasks/${task}/deliveries`, "Delivery log");
  return revealControlCharacters(card("Delivery", padded(named, lazyDisclosure("Headers and body", content)), log));
}
