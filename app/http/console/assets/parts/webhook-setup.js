// A webhook task's URL and secret. A secret is held only by the dialog that shows it.
import { api, CONSOLE, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { exactTime } from "../lib/format.js";
import { choice, text } from "./controls.js";
import { Fields, form, formDialog, submit } from "./form.js";
import { guideFor } from "./providers.js";
import { takeOverNotice } from "./teams.js";
import { button, card, copyable, dialog, notice, padded, toast } from "./widgets.js";

const OVERLAPS = { 0: "No longer: it has leaked", 3600: "For an hour", 86400: "For a day" };

const rotate = (task, request, ifMatch) => api.create(path`/tasks/${task.id}/rotate-secret`, request, { ifMatch });
const steps = (task) => h("ol.steps", ...guideFor(task.trigger.provider).steps.map((step) => h("li", step)));
const SERVICE = location.origin + CONSOLE.replace(/\/console$/, "");
const address = (task) => copyable("Webhook URL", SERVICE + guideFor(task.trigger.provider).path + path`/${task.id}`);
const pasted = (fields, task) =>
  fields.add("secret", `Signing secret from ${guideFor(task.trigger.provider).label}`, text, { secret: true });

/** Shows the new secret. Without one, asks for the secret that the sender issues. */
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

function rotateDialog({ task, etag }, senderIssues, user) {
  const layout = (fields) => [
    takeOverNotice(task, user, "Replacing the secret"),
    senderIssues && pasted(fields, task),
    fields.add("overlap_seconds", "Accept the old secret", choice, { choices: OVERLAPS }),
  ];
  formDialog("Replace the secret", "Replace", { overlap_seconds: "86400" }, layout, async (request) => {
    const { secret } = await rotate(task, request, etag);
    if (secret) setupDialog(task, secret);
    else toast("The secret is saved.");
  });
}

function secretInWords({ awaits_secret: awaited, trigger }) {
  const { provider, has_secret: stored, previous_secret_expires_at: until } = trigger;
  if (awaited) return `No secret is stored. Deliveries are refused until you add ${guideFor(provider).label}'s.`;
  if (!stored) return "The task has no secret of its own.";
  const overlap = new Date(until) > Date.now() && ` The one before it is accepted until ${exactTime(until)}.`;
  return ["A secret is stored, and cannot be shown.", overlap];
}

function setupCard(row, providers, user) {
  const { task } = row;
  const { provider, secret_name: operators, client_id: client } = task.trigger;
  const local = ["127.0.0.1", "localhost"].includes(location.hostname);
  const change = task.awaits_secret
    ? button("Add secret", () => setupDialog(task))
    : button("Replace secret", () => rotateDialog(row, providers[provider], user));
  return card(
    `Connect ${guideFor(provider).label}`,
    padded(
      steps(task),
      address(task),
      local && h("p.hint", "Only this machine can reach this address. A sender elsewhere needs a tunnel to it."),
      h("p.muted", secretInWords(task)),
      task.awaits_secret && takeOverNotice(task, user, "Adding the secret"),
    ),
    !operators && !client && change,
  );
}

export const webhookSetup = (row, { providers, user }) =>
  row.task.trigger.type === "webhook" ? setupCard(row, providers, user) : notice("info", "This is no longer a webhook.");
