// A webhook task's URL and secret. A secret is held only by the dialog that shows it.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { choice, text } from "./controls.js";
import { Fields, form, formDialog, submit } from "./form.js";
import { guideFor } from "./providers.js";
import { button, card, copyable, dialog, notice, padded, toast } from "./widgets.js";

const OVERLAPS = { 0: "No longer: it has leaked", 3600: "For an hour", 86400: "For a day" };

const rotate = (task, request) => api.post(path`/tasks/${task.id}/rotate-secret`, request);
const steps = (task) => h("ol.steps", ...guideFor(task.trigger.provider).steps.map((step) => h("li", step)));
const address = (task) =>
  copyable("Webhook URL", location.origin + guideFor(task.trigger.provider).path + path`/${task.id}`);
const pasted = (fields, task) =>
  fields.add("secret", `Signing secret from ${guideFor(task.trigger.provider).label}`, text, { secret: true });

/** With no secret to show, the sender issues one, and this asks for it. */
export function setupDialog(task, secret) {
  dialog(`Connect ${guideFor(task.trigger.provider).label}`, (close) => {
    if (secret) {
      const warning = notice("warning", "Copy the secret now. It is not shown again.");
      const done = h("div.actions.end", button("Done", close, "primary"));
      return [steps(task), address(task), copyable("Secret", secret), warning, done];
    }
    const fields = new Fields({ overlap_seconds: 0 });
    const save = () => rotate(task, fields.applyTo()).then(close);
    const actions = [button("Later", close), submit("Save secret")];
    return [steps(task), address(task), form(() => [fields], save, pasted(fields, task), actions)];
  });
}

function rotateDialog(task, senderIssues) {
  const layout = (fields) => [
    senderIssues && pasted(fields, task),
    fields.add("overlap_seconds", "Accept the old secret", choice, { choices: OVERLAPS }),
  ];
  formDialog("Replace the secret", "Replace", { overlap_seconds: "86400" }, layout, async (request) => {
    const { secret } = await rotate(task, request);
    if (secret) setupDialog(task, secret);
    else toast("The secret is saved.");
  });
}

export function setupCard(task, providers) {
  const { provider, has_secret: hasSecret } = task.trigger;
  const local = ["127.0.0.1", "localhost"].includes(location.hostname);
  return card(
    `Connect ${guideFor(provider).label}`,
    padded(
      steps(task),
      address(task),
      local && h("p.hint", "Only this machine can reach this address. A sender elsewhere needs a tunnel to it."),
      h("p.muted", hasSecret ? "A secret is stored, and cannot be shown." : "The task has no secret of its own."),
    ),
    button("Replace secret", () => rotateDialog(task, providers[provider])),
  );
}
