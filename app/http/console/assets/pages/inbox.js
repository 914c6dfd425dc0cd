// Approvals and reviews. Cards are only appended, so none ever takes another's place under the pointer.
import { api, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { link } from "../lib/router.js";
import { withoutLayoutShift } from "../lib/layout-shift.js";
import { approvalCard } from "../parts/approval.js";
import { reviewCard } from "../parts/review.js";
import { isDecided, markDecided } from "../parts/decided.js";
import { card, empty, header } from "../parts/widgets.js";

const MAX_PER_KIND = 25;

const titleOf = ({ run_id: id, task_name: name, may_view_run: mayViewRun = true }, detail) => [
  mayViewRun ? link(path`/runs/${id}`, name) : name,
  detail && h("span.muted", ` · ${detail}`),
];

const approvalItem = (approval) => ({
  key: approval.id,
  since: approval.requested_at,
  url: path`/approvals/${approval.id}`,
  draw: () => approvalCard(approval, titleOf(approval, approval.kind === "gate" && approval.step_name)),
});

const reviewItem = (run) => ({
  key: `${run.run_id} ${run.attempts.length}`, // a run can come to need review again
  since: run.finished_at,
  url: path`/runs/${run.run_id}`,
  draw: () => reviewCard(run, titleOf(run)),
});

/** What waits for a person, oldest first. */
export async function loadInbox() {
  const [approvals, reviews] = await Promise.all([
    api.get("/approvals", { limit: MAX_PER_KIND }),
    api.get("/runs", { state: "needs_review", order: "oldest", limit: MAX_PER_KIND }),
  ]);
  const items = [...approvals.map(approvalItem), ...reviews.map(reviewItem)];
  items.sort((one, other) => new Date(one.since) - new Date(other.since));
  return { items, more: Math.max(approvals.length, reviews.length) === MAX_PER_KIND };
}

/** Null if it has been deleted, or handed to another owner. */
const lookUp = (url) =>
  api.get(url).catch((error) => ([403, 404].includes(error.status) ? null : Promise.reject(error)));

export async function inboxPage({ signal }) {
  const [cards, end, shown] = [h("div.stack"), h("div.stack"), new Map()];
  const waiting = () => [...shown.values()].filter(({ node }) => !isDecided(node));

  async function load() {
    const before = waiting();
    const { items, more } = await loadInbox();
    const unlisted = before.filter(({ key }) => !items.some((item) => item.key === key));
    const updates = await Promise.all(unlisted.map(async ({ node, url }) => [node, await lookUp(url)]));
    return { items, more, updates };
  }

  function draw({ items, more, updates }) {
    for (const [node, later] of updates) {
      if (later) node.update(later);
      else markDecided(node, "withdrawn", "Deleted, or handed to another owner");
    }
    const fresh = items.filter(({ key }) => !shown.has(key));
    const room = 2 * MAX_PER_KIND - waiting().length;
    for (const item of fresh.slice(0, room)) shown.set(item.key, { ...item, node: cards.appendChild(item.draw()) });
    fill(
      end,
      !waiting().length &&
        card(null, empty("Nothing needs you", "Runs that wait for an approval or a review are listed here.")),
      (more || fresh.length > room) && h("p.muted", "More are waiting, and appear as you deal with these."),
    );
  }

  const warning = await poll(signal, load, (found) => withoutLayoutShift(() => draw(found)));
  return h("div.stack.narrow", header("Inbox"), cards, end, warning);
}
