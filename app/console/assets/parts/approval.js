// What a run asks, and the form that answers it.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/words.js";
import { checkbox, choice, names, number, text } from "./controls.js";
import { Fields, form, submit } from "./form.js";
import { card, code, disclosure, padded, toast } from "./widgets.js";

const CONTROLS = { boolean: checkbox, number, multiselect: names };

function asked(fields, { name, label, description, type, choices, required }, index) {
  const control = CONTROLS[type] ?? (choices.length ? choice : text);
  return fields.add(`answers.${index}`, `${label || name}${required ? "" : " (optional)"}`, control, {
    needed: true,
    hint: control === names ? `${description} Any of: ${choices.join(", ")}` : description,
    choices: Object.fromEntries(["", ...choices].map((each) => [each, each])),
  });
}

/** The question is shown as plain text, since what is approved must be exactly what was read. */
export function approvalCard(approval, title) {
  const { tools = [], fields: questions = [], decisions = ["approve", "reject"] } = approval.question ?? {};
  const fields = new Fields({});
  // The agent names the fields, and a name can hold dots, so the form knows them by their places.
  const byName = {
    complain(sentence, at) {
      const index = questions.findIndex(({ name }) => at === `values.${name}`);
      return fields.complain(sentence, index < 0 ? at : `answers.${index}`);
    },
  };

  async function decide({ value: decision }) {
    const { answers, comment } = fields.applyTo();
    const values = Object.fromEntries(questions.map(({ name }, index) => [name, answers?.[index]]));
    await api.post(path`/approvals/${approval.id}/decision`, { decision, values, comment });
    toast(decision === "approve" ? "Approved." : "Rejected.");
  }

  const content = [
    h("p.verbatim", approval.message),
    tools.map((tool) => h("div.field", h("span.label", "Tool ", h("code", tool.name)), code(tool.arguments))),
    approval.prompt && disclosure("What the agent will be sent", code(approval.prompt)),
    questions.map((question, index) => asked(fields, question, index)),
    fields.add("comment", "Comment (optional)", text),
  ];
  const actions = [
    h("button", { disabled: true, hidden: true }), // as the default button, it keeps Enter from deciding
    decisions.includes("reject") && submit("Reject", "plain", "reject"),
    decisions.includes("approve") && submit("Approve", "primary", "approve"),
  ];
  const expiry = h("span.muted", "Expires ", when(approval.expires_at));
  return card(title, padded(form(() => [byName], decide, content, actions)), expiry);
}
