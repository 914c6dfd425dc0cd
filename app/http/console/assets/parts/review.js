// Steering a run, and the card that asks what to do with one that needs review.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { exactTime, withoutAdvice } from "../lib/format.js";
import { runLink } from "./runs.js";
import { markDecided } from "./decided.js";
import { button, card, facts, padded } from "./widgets.js";

/** `run` is as the page shows it, and the service refuses if it has changed since. */
export const steer = (run, action) =>
  api.post(path`/runs/${run.run_id}/${action}`, { expected_state: run.state, expected_attempts: run.attempts.length });

export const wasDismissed = (run) => run.state === "cancelled" && run.reason !== "cancelled";

/** The result's `update` takes a later state of the run. */
export function reviewCard(run, title) {
  const act = (action) => async () => update(await steer(run, action));
  const [request, error] = [h("span.muted.while-pending", " · Needs review"), h("p.verbatim", run.error)];
  const body = padded(
    facts({ Owner: run.owner_id, Run: runLink(run.run_id), Started: exactTime(run.started_at) }),
    error,
    h("div.actions.end", button("Dismiss", act("cancel")), button("Resume", act("resume"), "primary")),
  );
  const node = card([title, request], body);

  function update(later) {
    const next = later.attempts[run.attempts.length];
    if (!next && later.state === "needs_review") return;
    const resumer = next?.requested_by ?? later.resumed_by; // the run forgets it at its next step
    if (!next && wasDismissed(later)) markDecided(node, "cancelled", `Dismissed by ${later.cancelled_by}`);
    else markDecided(node, "queued", resumer ? `Resumed by ${resumer}` : "Resumed");
    error.textContent = withoutAdvice(run.error);
  }

  return Object.assign(node, { update });
}
