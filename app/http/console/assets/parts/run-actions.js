// The buttons of a run's page.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { paragraph } from "./controls.js";
import { formDialog } from "./form.js";
import { steer, writeInDoubt } from "./review.js";
import { isFinished } from "./runs.js";
import { button } from "./widgets.js";

const download = (format, extension) => async (run) => {
  const report = await api.raw(path`/runs/${run.run_id}/report?format=${format}`);
  const href = URL.createObjectURL(await report.blob());
  h("a", { href, download: `run-${run.run_id}.${extension}` }).click();
  URL.revokeObjectURL(href);
};

function followUp({ run_id: id }) {
  const layout = (fields) => fields.add("user_text", "Message", paragraph, { hint: "The agent remembers this run." });
  const send = async (request) => go(path`/runs/${(await api.create(path`/runs/${id}/follow-up`, request)).run_id}`);
  formDialog("Follow up this run", "Send", { user_text: "" }, layout, send, { keep: `follow-up ${id}` });
}

// A write in doubt has a card with its own buttons.
const canResume = (run) => run.status === "failed" && !writeInDoubt(run);
const canDismiss = (run) => run.state === "needs_review" && !writeInDoubt(run);

const ACTIONS = [
  { label: "Resume", kind: "primary", when: canResume, act: (run) => steer(run, "resume") },
  { label: "Dismiss", when: canDismiss, act: (run) => steer(run, "cancel") },
  { label: "Cancel run", when: (run) => !isFinished(run), act: (run) => steer(run, "cancel") },
  { label: "Follow up", when: (run) => isFinished(run) && run.execution_context_id, act: followUp },
  { label: "Markdown", title: "Download a report", when: isFinished, act: download("markdown", "md") },
  { label: "PDF", title: "Download a report", when: isFinished, act: download("pdf", "pdf") },
];

/** A button keeps its place once it has been shown, and new ones come last. The result's `update` takes the run. */
export function runActions() {
  const [node, buttons] = [h("div.actions.pinned"), new Map()];
  let shown;

  function add({ label, kind, title, when, act }) {
    buttons.set(label, node.appendChild(button(label, () => when(shown) && act(shown), kind, { title })));
  }

  function update(run) {
    shown = run;
    for (const action of ACTIONS) {
      if (action.when(run) && !buttons.has(action.label)) add(action);
      buttons.get(action.label)?.setAttribute("aria-disabled", !action.when(run)); // `disabled` would drop the focus
    }
  }

  return Object.assign(node, { update });
}
