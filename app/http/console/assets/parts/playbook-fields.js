// The fields of a playbook's draft.
import { h } from "../lib/dom.js";
import { anything, checkbox, json, number, paragraph, text } from "./controls.js";
import { fieldError } from "./fields.js";
import { columns, Fields } from "./form.js";
import { outputSchemaField } from "./output-schema.js";
import { playbookChoice } from "./playbook-choice.js";
import { repeater } from "./repeater.js";
import { approverFields, teamField } from "./teams.js";
import { promptOrTool } from "./tool-fields.js";
import { patternsField } from "./tool-patterns.js";
import { card, disclosure, padded } from "./widgets.js";

const PLACEHOLDERS = [
  "{{ inputs.NAME }}",
  "{{ payload.FIELD }}",
  "{{ steps.NAME.result }}",
  "{{ steps.NAME.output.FIELD }}",
  "{{ previous.result }}",
  "{{ run.time }}",
];

export const freshStep = () => ({ name: "", prompt: "" });

/** A gate is an object or nothing, so its box and its details are one field of the step. */
function gate(step) {
  const fields = new Fields({ gated: Boolean(step.source.approval), ...step.source.approval });
  const box = fields.add("gated", "Ask for approval first", checkbox);
  const details = h(
    "div.stack",
    columns(
      fields.add("message", "Question for the approver", paragraph, { lines: 2 }),
      fields.add("ttl_seconds", "Expires after (seconds)", number),
    ),
    approverFields(fields, "In place of the task's approvers."),
  );
  box.input.onchange = () => (details.hidden = !box.read());
  box.input.onchange();
  return step.adopt("approval", {
    node: [box, details],
    changed: () => fields.changed,
    entered: () => fields.entered(),
    restore: (before, after) => fields.restore(before, after),
    showError: (sentence, at) => fields.showError(sentence, at || "gated"),
    read() {
      const { gated, ...approval } = fields.applyTo();
      return gated ? { ...approval, approvers: approval.approvers ?? [] } : null;
    },
  });
}

function forEach(step) {
  const list = step.add("for_each", "Do it for each item of", text, {
    mono: true,
    placeholder: "Just once",
    hint: "JMESPath that gives a list, such as payload.repositories. The step sees each as {{ item }}",
  });
  const atOnce = (value) => {
    const control = number(value ?? 1);
    return { ...control, read: () => control.read() ?? 1 };
  };
  const parallel = step.add("max_parallel", "Items at once", atOnce);
  list.input.oninput = () => (parallel.hidden = !list.read() && JSON.stringify(parallel.read()) === "1");
  list.input.oninput();
  return columns(list, parallel);
}

const unfoldedIf = (value, details) => Object.assign(details, { open: Boolean(value) });

const stepLayout = (agents) => (step) => [
  columns(
    step.add("name", "Step name", text, { blank: "" }),
    step.add("dynamic_agent_id", "Step agent", text, { suggestions: agents, placeholder: "The default" }),
  ),
  promptOrTool(step),
  forEach(step),
  step.add("when", "Run this step only if", text, {
    mono: true,
    placeholder: "Always",
    hint: "JMESPath, such as steps.triage.output.kind == 'bug'",
  }),
  gate(step),
  unfoldedIf(step.source.output_schema, disclosure("Structured output", outputSchemaField(step))),
  disclosure("More", [
    step.add("read_only", "This step changes nothing", checkbox, { hint: "So it may be repeated without review." }),
    patternsField(step),
    step.add("scope", "Token scope", text, { mono: true }),
    step.add("wait_for", "Wait for an event, in place of a prompt", json, {
      placeholder: '{ "event_type": "…", "correlation": { "path": "…", "value": "…" }, "timeout_seconds": 3600 }',
    }),
  ]),
];

const inputLayout = (input) => [
  columns(
    input.add("name", "Input name", text, { mono: true, blank: "", placeholder: "repository" }),
    input.add("default", "Default (optional)", anything),
  ),
  input.add("description", "What it is for", text, { blank: "" }),
  input.add("required", "Required", checkbox),
];

/** The API has them by name, and the form as a list. */
function declaredInputs(declared = {}) {
  let names = Object.keys(declared);
  function pack(all) {
    names = all.map((each) => each.name);
    const duplicate = names.findIndex((name, index) => names.indexOf(name) < index);
    if (duplicate >= 0) throw fieldError("An earlier input has this name.", duplicate, "name");
    return Object.fromEntries(all.map(({ name, ...input }) => [name, input]));
  }
  const list = repeater(
    Object.entries(declared).map(([name, input]) => ({ name, ...input })),
    { noun: "input", named: "name", fresh: () => ({ name: "" }), layout: inputLayout, pack },
  );
  function showError(sentence, at) {
    const index = names.findIndex((name) => `${at}.`.startsWith(`${name}.`));
    return list.showError(sentence, index < 0 ? at : index + at.slice(names[index].length));
  }
  return { ...list, showError };
}

export function playbookFields(fields, agents, playbooks, user) {
  const steps = repeater(fields.source.steps, {
    noun: "step",
    named: "name",
    ordered: true,
    fresh: freshStep,
    layout: stepLayout(agents),
    pack: (all) => all,
  });
  const fallback = ["If a run fails for good, run", "Fallback's version"];
  const about = [
    columns(
      fields.add("name", "Name", text, { blank: "" }),
      fields.add("dynamic_agent_id", "Default agent", text, { suggestions: agents, placeholder: "The task's" }),
    ),
    fields.add("description", "Description (optional)", paragraph, { lines: 2 }),
    teamField(fields, user),
    disclosure("Inputs and fallback", [
      fields.adopt("inputs", declaredInputs(fields.source.inputs)),
      columns(playbookChoice(fields, "fallback", fallback, { "": "Nothing", ...playbooks })),
    ]),
  ];
  const placeholders = ["Prompts and arguments can hold ", PLACEHOLDERS.map((name, index) => [index > 0 && ", ", h("code", name)])];
  return [card("About", padded(about)), card("Steps", padded(h("p.hint", placeholders), fields.adopt("steps", steps)))];
}
