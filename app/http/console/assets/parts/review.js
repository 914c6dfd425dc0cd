// Steering a run, and the card that asks what to do with one that needs review.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { exactly } from "../lib/words.js";
import { runLink } from "./runs.js";
import { settle } from "./settled.js";
import { button, card, facts, padded } from "./widgets.js";

/** `run` is as the page shows it, and the service refuses if it has changed since. */
export const steer = (run, action) =>
  api.post(path`/runs/${run.run_id}/${action}`, { expected_state: run.state, expected_attempts: run.attempts.length });

export const wasDismissed = (run) => run.state === "cancelled" && run.reason !== "cancelled";

/** The result's `update` takes the run as it is later. */
export function reviewCard(run, title) {
  const act = (action) => async () => update(await steer(run, action));
  const body = padded(
    facts({ Owner: run.owner_id, Run: runLink(run.run_id), Started: exactly(run.started_at) }),
    h("p.verbatim", run.error),
    h("div.actions.end", button("Dismiss", act("cancel")), button("Resume", act("resume"), "primary")),
  );
  const node = card(title, body);

  function update(later) {
    const sameAttempt = later.attempts.length === run.attempts.length;
    if (sameAttempt && later.state === "needs_review") return;
    if (sameAttempt && wasDismissed(later)) settle(node, "cancelled", `Dismissed by ${later.cancelled_by}`);
    else settle(node, "queued", `Resumed by ${later.resumed_by}`);
  }

  return Object.assign(node, { update });
}
