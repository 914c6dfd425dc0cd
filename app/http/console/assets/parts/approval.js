// What a run asks, and the form that answers it.
import { api, path } from "../lib/api.js";
import { revealControlCharacters } from "../lib/control-characters.js";
import { h } from "../lib/dom.js";
import { exactTime, sentenceCase, when } from "../lib/format.js";
import { checkbox, checkboxes, choice, names, number, text } from "./controls.js";
import { Fields, form, submit } from "./form.js";
import { runLink } from "./runs.js";
import { markDecided } from "./decided.js";
import { exactCall } from "./tool-calls.js";
import { card, code, disclosure, facts, lazyDisclosure, padded, showAlert } from "./widgets.js";

const labelled = (choices) => Object.fromEntries(choices.map((each) => [each, each]));

/** The control for one of the agent's fields, with its choices and a hint. */
function controlFor({ type, choices }) {
  if (type === "boolean" && choices.every((each) => /^(true|false)$/i.test(each))) return { control: checkbox };
  if (type === "number") return { control: number, advice: choices.length > 0 && `One of: ${choices.join(", ")}` };
  if (type !== "multiselect") return { control: choices.length ? choice : text, choices: labelled(["", ...choices]) };
  if (!choices.length) return { control: names, advice: "Separated by commas." };
  return { control: checkboxes, choices: labelled(choices) };
}

/** Converts the agent's default from text to the type that its control takes. */
function defaultAnswer(question) {
  const { type, choices, default: given = null } = question;
  if (given === null) return null;
  if (controlFor(question).control === checkbox) return /^(yes|true)$/i.test(given);
  if (type !== "multiselect") return given;
  return choices.includes(given) ? [given] : given.split(",").map((each) => each.trim());
}

/** An emptied field is sent as "", since leaving it out would restore its default. */
function answer(question, entered) {
  const blank = entered === undefined || entered === null || entered.length === 0;
  return blank ? (question.default ? "" : undefined) : entered;
}

function answerField(fields, question, index) {
  const { name, label, description, required } = question;
  const { control, choices, advice } = controlFor(question);
  return fields.add(`answers.${index}`, `${label || name}${required ? "" : " (optional)"}`, control, {
    saveIf: () => true,
    hint: [description, advice].filter(Boolean).join(" "),
    choices,
  });
}

function messageToAgent({ id }) {
  const show = ({ prompt }) => (prompt === null ? h("p.muted", "This is no longer pending.") : code(prompt));
  return lazyDisclosure("What the agent will be sent", () => api.get(path`/approvals/${id}`).then(show));
}

const toolCall = (tool) => exactCall(tool.name, tool.arguments);

const outcome = ({ status, decided_by: by, comment }) =>
  [sentenceCase(status), by && ` by ${by}`, comment && `: ${comment}`].filter(Boolean).join("");

/** A decision that has been made, with what it was about. */
export function decisionRecord(approval) {
  const { message, question, values, decided_at: at } = approval;
  const answered = Object.keys(values).length > 0;
  const details = [question?.tools.map(toolCall), answered && h("div.field", h("span.label", "Answers"), code(values))];
  return revealControlCharacters(
    h(
      "div.decision",
      h("p.verbatim", message),
      (question?.tools.length > 0 || answered) && disclosure(answered ? "What was answered" : "The call", details),
      h("p.muted", outcome(approval), at && ` · ${exactTime(at)}`),
    ),
  );
}

/**
 * The question is shown as plain text, since what is approved must be exactly what was read. The result's `update`
 * takes a later state of the approval.
 */
export function approvalCard(approval, title) {
  const url = path`/approvals/${approval.id}`;
  const { tools = [], fields: questions = [], decisions = ["approve", "reject"] } = approval.question ?? {};
  // A run's own list of approvals does not say what the reader may do.
  const { may_approve: mayApprove = true, may_view_run: mayViewRun = true, approvers = [] } = approval;
  const fields = new Fields({ answers: { ...questions.map(defaultAnswer) } });
  // The agent names the fields, and a name can hold dots, so the form keys them by index.
  const byName = {
    showError(sentence, at) {
      const index = questions.findIndex(({ name }) => at === `values.${name}`);
      return fields.showError(sentence, index < 0 ? at : `answers.${index}`);
    },
  };

  async function decide({ value: decision }) {
    const { answers, comment } = fields.applyTo();
    const values = Object.fromEntries(questions.map((each, index) => [each.name, answer(each, answers?.[index])]));
    try {
      update(await api.post(`${url}/decision`, { decision, values, comment }));
    } catch (error) {
      if (error.status !== 409) throw error;
      showAlert(`Your decision was not recorded. ${error.message}`);
      update(await api.get(url));
    }
  }

  function update(later) {
    if (later.status !== "pending") markDecided(node, later.status, outcome(later));
  }

  const content = [
    facts({
      Owner: approval.owner_id,
      "Started by": approval.requested_by,
      Approvers: approvers.join(", "),
      Run: mayViewRun && runLink(approval.run_id),
      Agent: approval.dynamic_agent_id,
      Asked: exactTime(approval.requested_at),
    }),
    h("p.verbatim", approval.message),
    tools.map(toolCall),
    approval.kind === "gate" && messageToAgent(approval),
    mayApprove
      ? questions.map((question, index) => answerField(fields, question, index))
      : h("p.muted", "Someone else must approve this."),
    fields.add("comment", "Comment (optional)", text),
  ];
  const actions = [
    h("button", { disabled: true, hidden: true }), // as the default button, it keeps Enter from deciding
    decisions.includes("reject") && submit("Reject", "plain", "reject"),
    mayApprove && decisions.includes("approve") && submit("Approve", "primary", "approve"),
  ];
  const expiry = h("span.muted.while-pending", "Expires ", when(approval.expires_at));
  const keep = { name: `approval ${approval.id}`, fields };
  const body = padded(form(() => [byName], decide, content, actions, { keep }));
  const node = revealControlCharacters(card(title, body, expiry));
  return Object.assign(node, { update });
}
