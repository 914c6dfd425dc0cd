// One request for approval, where a notification's link leads. An approver may be able to see nothing else.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { approvalCard, decisionRecord } from "../parts/approval.js";
import { card, header, padded } from "../parts/widgets.js";

export async function approvalPage({ id, signal }) {
  const url = path`/approvals/${id}`;
  const approval = await api.get(url);
  const title = [approval.task_name, approval.kind === "gate" && h("span.muted", ` · ${approval.step_name}`)];
  const page = (...content) => h("div.stack.narrow", header("Approval", { parent: ["/inbox", "Inbox"] }), content);
  if (approval.status !== "pending") return page(card(title, padded(decisionRecord(approval))));
  const request = approvalCard(approval, title);
  return page(request, await poll(signal, () => api.get(url), request.update));
}
