import { api, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { followRun } from "../lib/events.js";
import { debounced, live } from "../lib/live.js";
import { go, link, redraw } from "../lib/router.js";
import { duration, exactly, secondsTaken, sentenceCase } from "../lib/words.js";
import { approvalCard } from "../parts/approval.js";
import { paragraph } from "../parts/controls.js";
import { formDialog } from "../parts/form.js";
import { markdown } from "../parts/markdown.js";
import { Transcript } from "../parts/transcript.js";
import { badge, button, card, code, disclosure, external, facts, header, notice, padded } from "../parts/widgets.js";

const isFinished = (run) => !["pending", "running"].includes(run.status);

async function download(run, format, extension) {
  const report = await api.raw(path`/runs/${run.run_id}/report?format=${format}`);
  const href = URL.createObjectURL(await report.blob());
  h("a", { href, download: `run-${run.run_id}.${extension}` }).click();
  URL.revokeObjectURL(href);
}

function followUp(run) {
  const layout = (fields) => fields.add("user_text", "Message", paragraph, { hint: "The agent remembers this run." });
  formDialog("Continue this run", "Send", { user_text: "" }, layout, async (request) => {
    const accepted = await api.post(path`/tasks/${run.task_id}/runs/${run.run_id}/follow-up`, request);
    go(path`/runs/${accepted.run_id}`);
  });
}

function actions(run) {
  const url = path`/runs/${run.run_id}`;
  if (!isFinished(run)) return button("Cancel run", () => api.post(`${url}/cancel`));
  return [
    button("Markdown", () => download(run, "markdown", "md"), "plain", { title: "Download a report" }),
    button("PDF", () => download(run, "pdf", "pdf"), "plain", { title: "Download a report" }),
    run.execution_context_id && button("Continue", () => followUp(run)),
    run.state === "needs_review" && button("Dismiss", () => api.post(`${url}/cancel`).then(redraw)),
    run.status === "failed" && button("Resume", () => api.post(`${url}/resume`).then(redraw), "primary"),
  ];
}

function summary(run, temporal) {
  const other = (id) => id && link(path`/runs/${id}`, id.slice(0, 8));
  const caution = run.state === "needs_review" && " Check what the agent did before you resume: it may do it again.";
  return [
    header(`Run ${run.run_id.slice(0, 8)}`, {
      parent: [path`/tasks/${run.task_id}`, run.task_name],
      beside: h("span", { role: "status" }, badge(run.state)),
      actions: actions(run),
    }),
    facts({
      Started: exactly(run.started_at),
      Took: run.finished_at && duration(secondsTaken(run)),
      Trigger: run.trigger && [sentenceCase(run.trigger), run.requested_by && `, by ${run.requested_by}`],
      Playbook:
        run.playbook && link(path`/playbooks/${run.playbook.id}`, run.playbook.id, ` v${run.playbook.version ?? "?"}`),
      Follows: other(run.parent_run_id),
      "Replaced by": other(run.superseded_by),
      Temporal: temporal && external(temporal + path`/workflows/task-${run.task_id}`, "Workflow", "link"),
    }),
    run.error && notice({ failed: "error", needs_review: "warning" }[run.state] ?? "info", run.error, caution),
  ];
}

function request(run) {
  const sent = run.message ?? run.request_prompt;
  const parts = [
    sent && disclosure("Prompt", code(sent)),
    Object.keys(run.inputs).length > 0 && disclosure("Inputs", code(run.inputs)),
  ];
  return parts.some(Boolean) && card("Request", padded(parts));
}

export async function runPage({ id, signal, temporal }) {
  const load = () => api.get(path`/runs/${id}`);
  const first = await load();
  // A run that is watched ends with its answer in view. One that is opened later begins with it.
  const result = first.state === "success" && first.response_full;
  const transcript = new Transcript({ open: !result });
  const [question, asked] = [h("div.stack"), h("div.stack")];
  let pendingId = null;

  function draw(run) {
    const pending = run.approvals.find((each) => each.status === "pending");
    if (pending?.id !== pendingId) {
      fill(question, pending && approvalCard(pending, "Waiting for your decision"));
      pendingId = pending?.id;
    }
    if (!asked.querySelector("[open]")) fill(asked, request(run));
    transcript.outline(run);
    return summary(run, temporal);
  }

  const top = await live(signal, load, draw, 30_000);
  const refresh = debounced(top.refresh, 50);
  const { handlers } = transcript;
  const refreshing = (handler) => (event) => {
    handler(event);
    refresh();
  };
  const [attempt, state] = [handlers.attempt, handlers.state].map(refreshing);
  followRun(id, signal, { ...handlers, attempt, state, end: refresh });
  return [
    top,
    question,
    result && card("Result", padded(markdown(result))),
    card("Steps", padded(transcript.node)),
    asked,
  ];
}
