import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { link } from "../lib/router.js";
import { when } from "../lib/words.js";
import { approvalCard } from "../parts/approval.js";
import { button, card, empty, header, rows, table } from "../parts/widgets.js";

const MOST_SHOWN = 25;

export async function loadInbox() {
  const [approvals, reviews] = await Promise.all([
    api.get("/approvals", { limit: MOST_SHOWN }),
    api.get("/runs", { state: "needs_review", limit: MOST_SHOWN }),
  ]);
  return { approvals, reviews, more: Math.max(approvals.length, reviews.length) === MOST_SHOWN };
}

const openRun = ({ run_id: id, task_name: name }) => link(path`/runs/${id}`, name);

function reviewsCard(runs) {
  const columns = [
    ["Task", (run) => [h("div.name", openRun(run)), h("div.muted", run.error)]],
    ["Started", (run) => when(run.started_at), "wide short number muted"],
    ["Dismiss", (run) => button("Dismiss", () => api.post(path`/runs/${run.run_id}/cancel`)), "short number unnamed"],
    ["Resume", (run) => button("Resume", () => api.post(path`/runs/${run.run_id}/resume`)), "short number unnamed"],
  ];
  const advice = "The agent may have acted before contact was lost. Check what it did, then resume or dismiss the run.";
  return card("Need review", [h("p.muted.padded", advice), table(columns, rows(columns, runs))]);
}

export async function inboxPage({ signal }) {
  const cards = new Map(); // kept across updates, with whatever has been typed into them

  function cardOf(approval) {
    const title = [openRun(approval), approval.kind === "gate" && h("span.muted", ` · ${approval.step_name}`)];
    if (!cards.has(approval.id)) cards.set(approval.id, approvalCard(approval, title));
    return cards.get(approval.id);
  }

  function draw({ approvals, reviews, more }) {
    if (!approvals.length && !reviews.length) {
      return card(null, empty("Nothing needs you", "Runs that wait for an approval or a review are listed here."));
    }
    const rest = more && h("p.muted", "More are waiting, and appear as you deal with these.");
    return [approvals.map(cardOf), reviews.length > 0 && reviewsCard(reviews), rest];
  }

  return h("div.stack.narrow", header("Inbox"), await live(signal, loadInbox, draw));
}
