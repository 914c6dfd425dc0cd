// What a run asks, and the form that answers it.
import { api, path } from "../lib/api.js";
import { spelledOut } from "../lib/deceptive.js";
import { fill, h } from "../lib/dom.js";
import { when } from "../lib/words.js";
import { checkbox, choice, names, number, several, text } from "./controls.js";
import { Fields, form, submit } from "./form.js";
import { card, code, disclosure, notice, padded, toast } from "./widgets.js";

const labelled = (choices) => Object.fromEntries(choices.map((each) => [each, each]));

/** A control that can give each answer that the field allows, with its choices and advice on using it. */
function controlFor({ type, choices }) {
  if (type === "boolean" && choices.every((each) => /^(true|false)$/i.test(each))) return { control: checkbox };
  if (type === "number") return { control: number, advice: choices.length > 0 && `One of: ${choices.join(", ")}` };
  if (type !== "multiselect") return { control: choices.length ? choice : text, choices: labelled(["", ...choices]) };
  if (!choices.length) return { control: names, advice: "Separated by commas." };
  return { control: several, choices: labelled(choices), advice: "Hold Ctrl or Command to choose several." };
}

function asked(fields, question, index) {
  const { name, label, description, required } = question;
  const { control, choices, advice } = controlFor(question);
  return fields.add(`answers.${index}`, `${label || name}${required ? "" : " (optional)"}`, control, {
    needed: true,
    hint: [description, advice].filter(Boolean).join(" "),
    choices,
  });
}

/** Fetched when it is opened, since it can hold a whole payload and no list has it. */
function messageToAgent({ id }) {
  const body = h("div", h("p.muted", "Loading…"));
  const node = disclosure("What the agent will be sent", body);
  const show = ({ prompt }) => (prompt === null ? h("p.muted", "This is no longer pending.") : code(prompt));
  const explain = (error) => notice("error", error.message);
  node.ontoggle = async () => {
    if (node.open) spelledOut(fill(body, await api.get(path`/approvals/${id}`).then(show, explain)));
  };
  return node;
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
    approval.kind === "gate" && messageToAgent(approval),
    questions.map((question, index) => asked(fields, question, index)),
    fields.add("comment", "Comment (optional)", text),
  ];
  const actions = [
    h("button", { disabled: true, hidden: true }), // as the default button, it keeps Enter from deciding
    decisions.includes("reject") && submit("Reject", "plain", "reject"),
    decisions.includes("approve") && submit("Approve", "primary", "approve"),
  ];
  const expiry = h("span.muted", "Expires ", when(approval.expires_at));
  return spelledOut(card(title, padded(form(() => [byName], decide, content, actions)), expiry));
}
