import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, linkButton } from "../lib/router.js";
import { when } from "../lib/words.js";
import { checkbox, json, number, paragraph, reference, text } from "../parts/controls.js";
import { columns, Fields, form, submit } from "../parts/form.js";
import { repeater } from "../parts/repeater.js";
import { agentSuggestions } from "../parts/tasks.js";
import { button, card, code, confirmThen, disclosure, header, padded, toast } from "../parts/widgets.js";
import { versionBadge } from "./playbooks.js";

const freshStep = () => ({ name: "", prompt: "" });

/** A gate is an object or nothing, so its box and its details are one field of the step. */
function gate(step) {
  const own = new Fields({ gated: Boolean(step.source.approval), ...step.source.approval });
  const box = own.add("gated", "Ask for approval first", checkbox);
  const details = columns(
    own.add("message", "Question for the approver", paragraph, { lines: 2 }),
    own.add("ttl_seconds", "Expires after (seconds)", number),
  );
  box.input.onchange = () => (details.hidden = !box.read());
  box.input.onchange();
  return step.adopt("approval", {
    node: [box, details],
    changed: () => own.changed,
    complain: (sentence, at) => own.complain(sentence, at),
    read() {
      const { gated, ...approval } = own.applyTo();
      return gated ? approval : null;
    },
  });
}

const stepLayout = (agents) => (step) => [
  columns(
    step.add("name", "Step name", text, { blank: "" }),
    step.add("dynamic_agent_id", "Step agent", text, { suggestions: agents, placeholder: "The default" }),
  ),
  step.add("prompt", "Prompt", paragraph, { lines: 4 }),
  gate(step),
  disclosure("More", [
    step.add("read_only", "This step changes nothing", checkbox, { hint: "So it may be repeated without review." }),
    step.add("scope", "Token scope", text, { mono: true }),
    step.add("wait_for", "Wait for an event, in place of a prompt", json, {
      placeholder: '{ "event_type": "…", "correlation": { "path": "…", "value": "…" }, "timeout_seconds": 3600 }',
    }),
  ]),
];

function layout(fields, agents) {
  const steps = repeater(fields.source.steps, {
    noun: "step",
    ordered: true,
    fresh: freshStep,
    layout: stepLayout(agents),
    pack: (all) => all,
  });
  const complain = (sentence, at) => steps.complain(sentence, at || String(sentence.match(/^Step (\d+)/)?.[1] - 1));
  const about = [
    columns(
      fields.add("name", "Name", text, { blank: "" }),
      fields.add("dynamic_agent_id", "Default agent", text, { suggestions: agents, placeholder: "The task's" }),
    ),
    fields.add("description", "Description (optional)", paragraph, { lines: 2 }),
    disclosure("Inputs and fallback", [
      fields.add("inputs", "Inputs", json, { placeholder: '{ "repository": { "required": true } }' }),
      fields.add("fallback", "Playbook to run if this one fails for good", reference(text), { mono: true }),
    ]),
  ];
  const placeholders = [
    "A prompt can hold ",
    h("code", "{{ inputs.NAME }}"),
    " and ",
    h("code", "{{ steps.NAME.result }}"),
  ];
  return [
    card("About", padded(about)),
    card(
      "Steps",
      padded(h("p.hint", placeholders), fields.adopt("steps", { ...steps, complain, about: /^(\w+: )?Step \d/ })),
    ),
  ];
}

function history(versions) {
  const entry = (each) =>
    disclosure(
      [`Version ${each.version}`, h("span.muted", when(each.published_at), ` by ${each.published_by}`)],
      code(each),
    );
  return versions.length > 0 && card("Published versions", padded(versions.map(entry)));
}

function actions(playbook) {
  async function remove() {
    await api.delete(path`/playbooks/${playbook.id}`);
    go("/playbooks");
  }
  const consequence = "The draft and every published version are deleted. This cannot be undone.";
  return [
    button("Delete", () => confirmThen(`Delete ${playbook.name}?`, consequence, "Delete playbook", remove)),
    playbook.latest_version && linkButton(path`/tasks/new?trigger=manual&playbook=${playbook.id}`, "Use in a task"),
  ];
}

export async function playbookPage({ id }) {
  const [stored, versions, agents] = await Promise.all([
    id && api.get(path`/playbooks/${id}`),
    id ? api.get(path`/playbooks/${id}/versions`) : [],
    agentSuggestions(),
  ]);
  const fields = new Fields(stored ?? { name: "", steps: [freshStep()] });

  async function save(pressed) {
    const draft = fields.applyTo();
    draft.inputs ??= {};
    // The id is kept, so that trying again after a refusal to publish makes no second playbook.
    ({ id } = await (id ? api.put(path`/playbooks/${id}`, draft) : api.post("/playbooks", draft)));
    const published = pressed.value === "publish" && (await api.post(path`/playbooks/${id}/publish`));
    toast(published ? `Version ${published.version} is published.` : "The draft is saved.");
    go(path`/playbooks/${id}`);
  }

  const top = {
    parent: ["/playbooks", "Playbooks"],
    ...(stored && { beside: versionBadge(stored), actions: actions(stored) }),
  };
  const buttons = [submit("Save draft", "plain"), submit("Save and publish", "primary", "publish")];
  return h(
    "div.stack.narrow",
    header(stored?.name ?? "New playbook", top),
    form(() => [fields], save, layout(fields, agents), buttons),
    history(versions),
  );
}
