// The part of the task form that says what to run: an agent with a prompt, or a playbook with its inputs.
import { parseJson } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { checkbox, json, paragraph, text } from "./controls.js";
import { columns, Fields } from "./form.js";
import { inputFields, publishedVersion } from "./inputs.js";
import { outputSchemaField } from "./output-schema.js";
import { playbookChoice } from "./playbook-choice.js";
import { toolsDisclosure } from "./tool-patterns.js";
import { disclosure } from "./widgets.js";

const asIs = (field) => {
  try {
    return field.read();
  } catch {
    return field.input.value; // which saving refuses
  }
};

/** A field for each input that the version declares or the task gives. Each writes into `jsonField`. */
function declaredInputs(jsonField, { inputs: declared }) {
  const given = asIs(jsonField) ?? {};
  if (given.constructor !== Object) return {};
  const description = "The playbook has no such input. Clear it.";
  const undeclared = Object.keys(given).filter((name) => !Object.hasOwn(declared, name));
  const all = { ...declared, ...Object.fromEntries(undeclared.map((name) => [name, { description }])) };
  const fields = new Fields({ inputs: given });
  const nodes = inputFields(fields, all);
  Object.keys(all).forEach((name, index) => {
    nodes[index].input.oninput = () => {
      const inputs = { ...parseJson(jsonField.input.value || "{}"), [name]: asIs(nodes[index]) ?? undefined };
      jsonField.input.value = JSON.stringify(inputs, null, 2).replace(/^{}$/, "");
    };
  });
  return { fields, nodes };
}

/** `versions` holds the published versions that have been read, for the next time that the form is drawn. */
export function workFields(fields, { agents, playbooks, versions }) {
  const agent = fields.add("dynamic_agent_id", "Agent", text, { suggestions: agents });
  const choices = { "": "None: use a prompt", ...playbooks };
  const [playbook, version] = playbookChoice(fields, "playbook", ["Playbook", "Version"], choices);
  const prompt = fields.add("prompt", "Prompt", paragraph, {
    placeholder: "Summarise yesterday's incidents, and list what is still open.",
    hint: "A delivery's payload is added after it.",
  });
  const inputs = fields.add("inputs", "Inputs as JSON", json, {
    placeholder: '{ "repository": "example/shop" }',
    hint: "For the playbook's placeholders, or else added to the prompt.",
  });
  const answer = disclosure("Memory and structured output", [
    fields.add("remember", "Tell the agent its last result", checkbox, { hint: "From the last run that succeeded." }),
    outputSchemaField(fields),
  ]);
  const usesAnswer = Boolean(fields.source.remember || fields.source.output_schema);
  answer.open = usesAnswer;
  const about = h("div.stack");
  const chosen = () => JSON.stringify([playbook.read(), version.read()]);
  let declared = {};

  async function describe() {
    const key = chosen();
    prompt.hidden = Boolean(playbook.read());
    answer.hidden = prompt.hidden && !usesAnswer; // a task with a playbook must have them cleared
    if (playbook.read() && !versions.has(key)) {
      // Saving says what is wrong with a version that cannot be read.
      const found = await publishedVersion({ id: playbook.read(), version: version.read() }).catch(() => null);
      if (found) versions.set(key, found);
      if (key !== chosen()) return;
    }
    const found = versions.get(key);
    const namesAgents = found?.steps.every((step) => step.wait_for || step.dynamic_agent_id || found.dynamic_agent_id);
    declared = found ? declaredInputs(inputs, found) : {};
    fill(about, [
      namesAgents && h("p.hint", "This playbook names the agent of every step, so the task's agent is not used."),
      declared.nodes?.length > 0 && h("fieldset.stack", h("legend.label", "The playbook's inputs"), declared.nodes),
    ]);
  }

  playbook.input.addEventListener("change", describe);
  version.input.oninput = inputs.input.oninput = describe;
  describe();
  return {
    content: [columns(agent, playbook, version), prompt, toolsDisclosure(fields, agent), answer, about],
    inputs,
    also: {
      applyTo: () => declared.fields?.applyTo(),
      showError: (sentence, at) => at?.startsWith("inputs.") && declared.fields?.showError(sentence, at),
    },
  };
}
