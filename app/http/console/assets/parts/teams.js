// Teams and approvers: their fields, and what a member is told before a task would run as them.
import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/router.js";
import { checkbox, choice, names } from "./controls.js";
import { confirmed } from "./form.js";
import { button, notice } from "./widgets.js";

export const owns = (user, { owner_id: owner }) => owner?.toLowerCase() === user.email.toLowerCase();

/** The user's groups, for a list of choices. */
export const teamChoices = (user) => Object.fromEntries(user.groups.toSorted().map((group) => [group, group]));

/** Left out for someone who is in no group, unless there is a team to show. */
export const teamField = (fields, user) =>
  (user.groups.length > 0 || Boolean(fields.source.team)) &&
  fields.add("team", "Team", choice, {
    choices: { "": "None", ...teamChoices(user) },
    hint: "Its members see, run, edit and decide.",
  });

export const approverFields = (fields, hint) => [
  fields.add("approvers", "Approvers", names, { placeholder: "lead@example.com, group:on-call", hint }),
  fields.add("prevent_self_approval", "Whoever started the run may not approve it", checkbox, {
    hint: "If nobody did, that is the task's owner.",
  }),
];

export function taskTeamFields(fields, user) {
  const team = teamField(fields, user);
  return [
    team,
    team &&
      fields.add("team_may_instruct", "Members may instruct it", checkbox, {
        hint: "Their inputs, follow-ups, answers and events then run as the owner.",
      }),
    approverFields(fields, "They see and decide its requests for approval, and nothing else."),
  ];
}

const secretWarning = (task) =>
  task.trigger.type === "webhook" && " Whoever has its present secret can send words that run as you while it works.";

/** `act` is the subject of the sentence, such as "Replacing the secret". */
export const takeOverNotice = (task, user, act) =>
  Boolean(task?.team) &&
  !owns(user, task) &&
  notice("info", [
    `This task runs as ${task.owner_id}. ${act} makes you its owner, and it then runs as you.`,
    !task.awaits_secret && secretWarning(task),
  ]);

export function takeOverButton({ task, etag, unaccepted, latest_versions }, user) {
  const own = owns(user, task);
  if (own ? !unaccepted.length : !task.team) return null;
  const label = own ? "Accept new version" : "Take over";
  const warning = [
    "It will run as you, with your access: as it stands, and with the latest versions of its playbooks.",
    secretWarning(task),
  ];
  return button(label, async () => {
    if (!(await confirmed(`Run ${task.name} as you?`, h("p.muted", warning), label))) return;
    await api.post(path`/tasks/${task.id}/take-over`, { latest_versions }, { ifMatch: etag });
  });
}

export const unacceptedWarnings = ({ unaccepted }) =>
  unaccepted.map(({ playbook_id: id, version, published_by: publisher }) => [
    `${publisher} published `,
    link(path`/playbooks/${id}`, `version ${version} of its playbook`),
    ". The task keeps its version until its owner accepts that, or a member takes it over.",
  ]);

export function describeApprovers({ approvers, prevent_self_approval: another }) {
  const rule = another && "Whoever started a run may not approve it.";
  const lines = [approvers.join(", "), rule].filter(Boolean);
  return lines.length > 0 && lines.map((line) => h("p", line));
}
