// Steering a run, and the card that asks what to do with one that needs review.
import { api, path } from "../lib/api.js";
import { revealControlCharacters } from "../lib/control-characters.js";
import { h } from "../lib/dom.js";
import { exactTime, withoutAdvice } from "../lib/format.js";
import { runLink } from "./runs.js";
import { markDecided } from "./decided.js";
import { exactCall } from "./tool-calls.js";
import { button, card, facts, padded } from "./widgets.js";

const ADVICE =
  "Check the system that this tool changes. If the call happened, it is not repeated. If not, it is made again.";

/** `run` is as the page shows it, and the service refuses if it has changed since. */
export function steer(run, action, more) {
  const expected = { expected_state: run.state, expected_attempts: run.attempts.length };
  return api.post(path`/runs/${run.run_id}/${action}`, { ...expected, ...more });
}

/** The call, if resuming the run needs a person to say what became of one. */
export const writeInDoubt = ({ status, unknown_write: write }) => status === "failed" && !write?.outcome && write;

export const wasDismissed = (run) => run.state === "cancelled" && run.reason !== "cancelled";

/** The result's `update` takes a later state of the run. */
export function reviewCard(run, title) {
  const act = (action, more) => async () => update(await steer(run, action, more));
  const write = writeInDoubt(run);
  const request = h("span.muted.while-pending", write ? " · Did this call take effect?" : " · Needs review");
  const error = h("p.verbatim", write ? write.error : run.error);
  const answers = write
    ? h(
        "div.inline", // so that a narrow screen keeps the two on one row
        button("It did not happen", act("resume", { outcome: "did_not_happen" })),
        button("It happened", act("resume", { outcome: "happened" })),
      )
    : button("Resume", act("resume"), "primary");
  const body = padded(
    facts({ Owner: run.owner_id, Run: runLink(run.run_id), Started: exactTime(run.started_at) }),
    error,
    write && [exactCall(write.tool, write.arguments), h("p.hint", ADVICE)],
    h("div.actions.end", run.state === "needs_review" && button("Dismiss", act("cancel")), answers),
  );
  const node = revealControlCharacters(card([title, request], body));

  function update(later) {
    const next = later.attempts[run.attempts.length];
    if (!next && later.state === run.state) return;
    const resumer = next?.requested_by ?? later.resumed_by; // the run forgets it at its next step
    if (!next && wasDismissed(later)) markDecided(node, "cancelled", `Dismissed by ${later.cancelled_by}`);
    else markDecided(node, "queued", resumer ? `Resumed by ${resumer}` : "Resumed");
    if (!write) error.textContent = withoutAdvice(run.error);
  }

  return Object.assign(node, { update });
}

/** For a run's page: adds a card for each write in doubt. The card stays after the answer. */
export function writeCards() {
  const [node, cards] = [h("div.stack"), new Map()];
  function update(run) {
    cards.forEach((each) => each.update(run));
    const key = run.attempts.length;
    if (writeInDoubt(run) && !cards.has(key)) cards.set(key, node.appendChild(reviewCard(run, "Review")));
  }
  return Object.assign(node, { update });
}
