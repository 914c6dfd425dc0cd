import { consoleApi, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, linkButton } from "../lib/router.js";
import { compareDialog } from "../parts/comparisons.js";
import { checkbox, checkboxes, names, number, text } from "../parts/controls.js";
import { editor, loadForEditing } from "../parts/editor.js";
import { columns, confirmed, Fields, submit } from "../parts/form.js";
import { playbookChoice, publishedPlaybooks } from "../parts/playbook-choice.js";
import { agentSuggestions } from "../parts/task-actions.js";
import { takeOverNotice, taskTeamFields } from "../parts/teams.js";
import { losses, lossList, triggerEditor } from "../parts/trigger-editor.js";
import { setupDialog } from "../parts/webhook-setup.js";
import { button, card, disclosure, header, padded, toast } from "../parts/widgets.js";
import { workFields } from "../parts/work-fields.js";

const EVENTS = {
  failure: "A failure",
  review: "A run to review",
  approval: "An approval",
  pause: "A pause",
  success: "A success",
};

/** With none ticked it sends an empty list, which the API refuses. Sending none would mean the default events. */
function notifiedEvents(value) {
  const control = checkboxes(value, { choices: EVENTS, defaults: ["failure", "review", "approval", "pause"] });
  return { ...control, read: () => control.read() ?? [] };
}

function notifyFields(fields, { destinations, email_domains: domains }) {
  const canNotify = destinations.length > 0 || domains.length > 0;
  return [
    fields.add("notify.to", "Notify", checkboxes, {
      dropsParent: true,
      choices: Object.fromEntries(destinations.map(({ name, type }) => [name, `${name} (${type})`])),
      other: domains.length > 0 && `Email addresses at ${domains.join(", ")}`,
      hint: canNotify ? "With none chosen, nobody is told." : "The operator has set up no destination.",
    }),
    (canNotify || fields.source.notify) && fields.add("notify.events", "Notify of", notifiedEvents),
    (canNotify || fields.source.notify) &&
      fields.add("notify.when", "Notify of a success only if", text, {
        mono: true,
        placeholder: "output.severity == 'high'",
        hint: "JMESPath over result and output. It holds back no other event.",
      }),
  ];
}

const optionFields = (fields, inputs, playbooks, choices, user) => [
  disclosure("Inputs and fallback", [
    inputs,
    columns(
      playbookChoice(fields, "fallback", ["If a run fails for good, run", "Fallback's version"], {
        "": "Nothing",
        ...playbooks,
      }),
    ),
  ]),
  disclosure("Timeouts and concurrency", [
    columns(
      fields.add("timeout_seconds", "Timeout (seconds)", number, { hint: "For one attempt." }),
      fields.add("max_queue_seconds", "Longest queueing (seconds)", number, { hint: "A later run is skipped." }),
    ),
    columns(
      fields.add("concurrency.key", "Concurrency key", text, {
        mono: true,
        dropsParent: true,
        hint: "JMESPath. One run at a time for each value. Blank for none.",
      }),
      fields.add("concurrency.limit", "Keys at once", number),
    ),
    fields.add("read_only", "The agent changes nothing", checkbox, {
      hint: "A model gets only the tools that read. An attempt whose outcome is unknown is repeated without review.",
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
      ...["run", "day", "month"].map((unit) =>
        fields.add(`budget.max_cost_per_${unit}`, `Most cost a ${unit} ($)`, number, { fractional: true }),
      ),
    ),
    notifyFields(fields, choices),
    fields.add("follow_up_users", "Who else may follow up from Webex", names),
  ]),
  disclosure("Team and approvers", taskTeamFields(fields, user)),
];

export async function taskFormPage({ id, query, user, signal }) {
  const stored = id && (await loadForEditing("task", id));
  const team = query.get("team");
  const owner = stored && !stored.team ? stored.owner_id : user.email; // a team's task becomes its editor's
  const [agents, playbooks, choices] = await Promise.all([
    agentSuggestions(),
    publishedPlaybooks(owner, stored?.team ?? team),
    consoleApi.get("/choices", { owner }),
  ]);
  const { providers } = choices;
  const playbook = query.get("playbook") && { id: query.get("playbook") };
  const [top, secondary, save, versions] = [h("div"), h("span.actions"), submit(), new Map()];

  function draw(task) {
    const fields = new Fields(task ?? { name: "", dynamic_agent_id: Object.keys(agents)[0], playbook, team });
    const about = [
      fields.add("name", "Name", text, { blank: "", placeholder: "Nightly report" }),
      fields.add("description", "Description (optional)", text),
    ];
    const work = workFields(fields, { agents, playbooks, versions });
    const trigger = triggerEditor(task?.trigger, query.get("trigger"), { providers, taskId: task?.id });
    const content = [
      card("What to do", padded(about, work.content)),
      card("When", padded(fields.adopt("trigger", trigger))),
      card("Options", padded(optionFields(fields, work.inputs, playbooks, choices, user))),
      takeOverNotice(task, user, "Changing more than its name or description"),
    ];
    return { fields, content, also: work.also };
  }

  function onShow(task) {
    const parent = task ? [path`/tasks/${task.id}`, task.name] : ["/tasks", "Tasks"];
    fill(top, header(task ? "Edit task" : "New task", { parent }));
    const compare = task && button("Compare with past runs", () => compareDialog(task.id, form.edited()));
    fill(secondary, linkButton(parent[0], "Cancel"), compare);
    fill(save, task ? "Save changes" : "Create task");
  }

  function confirmSave(edited, task) {
    const lost = losses(task?.trigger, edited.trigger, providers);
    return !lost.length || confirmed("Change the trigger?", [h("p", "The task loses:"), lossList(lost)], "Change it");
  }

  function onSaved(saved, { complete }) {
    if (signal.aborted) toast(`${saved.name} is saved.`);
    else if (complete) go(path`/tasks/${saved.id}`);
    if (saved.webhook_setup) setupDialog(saved, saved.webhook_setup.secret);
  }

  const address = (taskId) => path`/tasks/${taskId}/edit`;
  const preset = playbook && { "playbook.id": playbook.id, "playbook.version": "" };
  const actions = [secondary, save];
  const form = editor({ noun: "task", stored, preset, signal, draw, onShow, address, actions, confirmSave, onSaved });
  return h("div.stack.narrow", top, form);
}
