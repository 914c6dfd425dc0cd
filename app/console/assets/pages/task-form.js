import { api, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, linkButton } from "../lib/router.js";
import { checkbox, choice, json, names, number, paragraph, reference, text } from "../parts/controls.js";
import { columns, Fields, form, submit } from "../parts/form.js";
import { agentSuggestions, editTask } from "../parts/tasks.js";
import { TRIGGERS } from "../parts/trigger-fields.js";
import { setupDialog } from "../parts/webhook-setup.js";
import { card, disclosure, header, padded } from "../parts/widgets.js";

function work(fields, agents, playbooks) {
  const playbook = fields.add("playbook.id", "Playbook", choice, {
    choices: { "": "None: use a prompt", ...playbooks },
    about: /playbook/,
  });
  const version = fields.add("playbook.version", "Version", number, { placeholder: "Latest" });
  const prompt = fields.add("prompt", "Prompt", paragraph, {
    placeholder: "Summarise yesterday's incidents, and list what is still open.",
    hint: "A delivery's payload is added after it.",
  });
  playbook.input.onchange = () => {
    [prompt.hidden, version.hidden] = [Boolean(playbook.read()), !playbook.read()];
    if (playbook.read() !== fields.source.playbook?.id) version.input.value = "";
  };
  playbook.input.onchange();
  const agent = fields.add("dynamic_agent_id", "Agent", text, { suggestions: agents, about: /has no agent/ });
  return [
    fields.add("name", "Name", text, { blank: "", placeholder: "Nightly report" }),
    fields.add("description", "Description (optional)", text),
    columns(agent, playbook, version),
    prompt,
  ];
}

const finerPoints = (fields, playbooks) => [
  disclosure("Inputs and fallback", [
    fields.add("inputs", "Inputs", json, {
      placeholder: '{ "repository": "example/shop" }',
      hint: "For the playbook's placeholders, or else added to the prompt.",
    }),
    fields.add("fallback", "If a run fails for good, run", reference(choice), {
      choices: { "": "Nothing", ...playbooks },
    }),
  ]),
  disclosure("Timeouts and concurrency", [
    columns(
      fields.add("timeout_seconds", "Timeout (seconds)", number, { hint: "For one attempt." }),
      fields.add("max_queue_seconds", "Longest queueing (seconds)", number, { hint: "A later run is skipped." }),
    ),
    columns(
      fields.add("concurrency.key", "Concurrency key", text, {
        mono: true,
        hint: "JMESPath. One run at a time for each value.",
      }),
      fields.add("concurrency.limit", "Keys at once", number),
    ),
    fields.add("read_only", "The agent changes nothing", checkbox, {
      hint: "An attempt whose outcome is unknown is then repeated, instead of waiting for your review.",
    }),
  ]),
  disclosure("Budget and notifications", [
    columns(
      fields.add("budget.max_runs_per_day", "Most runs a day", number),
      fields.add("budget.max_consecutive_failures", "Pause after failures in a row", number, {
        hint: "0 means never.",
      }),
    ),
    columns(
      fields.add("notify.to", "Notify", names, { hint: "Destinations or email addresses, separated by commas." }),
      fields.add("notify.events", "Of", names, { hint: "Any of failure, review, approval, pause and success." }),
    ),
    fields.add("follow_up_users", "Who else may follow up from Webex", names),
  ]),
];

/** Each kind of trigger has fields of its own, which keep what was typed while another kind is looked at. */
function triggerEditor(stored, wanted, providers) {
  const [body, made] = [h("div.stack"), {}];
  const editor = {};

  function choose(type) {
    if (!made[type]) {
      const trigger = stored?.type === type ? stored : { type, ...TRIGGERS[type].fresh(providers) };
      const fields = new Fields({ trigger });
      made[type] = { fields, content: TRIGGERS[type].layout(fields, providers) };
    }
    editor.fields = made[type].fields;
    fill(body, made[type].content);
  }

  const first = stored?.type ?? (Object.hasOwn(TRIGGERS, wanted) ? wanted : "cron");
  const kind = ([type, { label }]) =>
    h(
      "label",
      h("input", { type: "radio", name: "kind", checked: type === first, onchange: () => choose(type) }),
      label,
    );
  choose(first);
  editor.node = padded(
    h("div.segments", { role: "radiogroup", ariaLabel: "Trigger" }, Object.entries(TRIGGERS).map(kind)),
    body,
  );
  return editor;
}

export async function taskFormPage({ id, query, providers }) {
  const [stored, agents, drafts] = await Promise.all([
    id && api.get(path`/tasks/${id}`),
    agentSuggestions(),
    api.get("/playbooks"),
  ]);
  const playbooks = Object.fromEntries(
    drafts.filter((each) => each.latest_version).map((each) => [each.id, each.name]),
  );
  const playbook = query.get("playbook") && { id: query.get("playbook") };
  const fields = new Fields(stored ?? { name: "", dynamic_agent_id: Object.keys(agents)[0], playbook });
  const trigger = triggerEditor(stored?.trigger, query.get("trigger"), providers);

  function edited(task) {
    const chosen = trigger.fields.source.trigger;
    const untouched = chosen === stored?.trigger && !trigger.fields.changed;
    const base = { ...task, trigger: untouched || task.trigger?.type === chosen.type ? task.trigger : chosen };
    return trigger.fields.applyTo(fields.applyTo(base));
  }

  async function save() {
    const saved = await (id ? editTask(id, edited) : api.post("/tasks", edited(fields.source)));
    go(path`/tasks/${saved.id}`);
    if (saved.webhook_setup) setupDialog(saved, saved.webhook_setup.secret);
  }

  const parent = id ? [path`/tasks/${id}`, stored.name] : ["/tasks", "Tasks"];
  const content = [
    card("What to do", padded(work(fields, agents, playbooks))),
    card("When", trigger.node),
    card("Options", padded(finerPoints(fields, playbooks))),
  ];
  const actions = [linkButton(parent[0], "Cancel"), submit(id ? "Save changes" : "Create task")];
  return h(
    "div.stack.narrow",
    header(id ? "Edit task" : "New task", { parent }),
    form(() => [fields, trigger.fields], save, content, actions),
  );
}
