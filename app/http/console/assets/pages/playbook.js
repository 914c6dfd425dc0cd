import { api, etagOf, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, linkButton } from "../lib/router.js";
import { plural, when } from "../lib/format.js";
import { deleteButton } from "../parts/deleting.js";
import { editor, isDeleted, loadForEditing } from "../parts/editor.js";
import { confirmed, Fields, submit } from "../parts/form.js";
import { publishedPlaybooks } from "../parts/playbook-choice.js";
import { freshStep, playbookFields } from "../parts/playbook-fields.js";
import { versionActions } from "../parts/revisions.js";
import { describeStep } from "../parts/step-descriptions.js";
import { agentSuggestions } from "../parts/task-actions.js";
import { owns } from "../parts/teams.js";
import { badge, button, card, code, disclosure, header, padded, toast } from "../parts/widgets.js";
import { draftBadge, versionBadge } from "./playbooks.js";

function versionList(versions) {
  const entry = (each) =>
    disclosure(
      h("span", `Version ${each.version} `, h("span.muted", when(each.published_at), ` by ${each.published_by}`)),
      versionActions(each, versions[0].version),
      each.steps.map(describeStep),
      disclosure("The whole version, as JSON", code(each)),
    );
  return versions.length > 0 && card("Published versions", padded(versions.map(entry)));
}

function actions(playbook, user) {
  const warning = "The draft and every published version are deleted. This cannot be undone.";
  const team = playbook.team ? path`&team=${playbook.team}` : "";
  const newTask = path`/tasks/new?trigger=manual&playbook=${playbook.id}` + team;
  const effect = `It belongs to ${playbook.owner_id}, who keeps it even after leaving the team. No task changes owner.`;
  async function takeOver() {
    if (!(await confirmed(`Become the owner of ${playbook.name}?`, h("p.muted", effect), "Take over"))) return;
    await api.post(path`/playbooks/${playbook.id}/take-over`);
    go(path`/playbooks/${playbook.id}`);
  }
  return [
    playbook.team && !owns(user, playbook) && button("Take over", takeOver),
    deleteButton("playbook", { ...playbook, etag: etagOf(playbook) }, warning),
    playbook.latest_version && linkButton(newTask, "Use in a task"),
  ];
}

/** The form shows the draft, so the version badge appears only while the draft equals that version. */
function heading(playbook, dirty, user) {
  const parent = ["/playbooks", "Playbooks"];
  if (!playbook) return header("New playbook", { parent });
  const { name, latest_version: version, unpublished_changes: differs } = playbook;
  const inUse = version ? `Tasks still run version ${version}.` : "No task can run it yet.";
  return header(name, {
    parent,
    beside: dirty ? badge("draft", "Unsaved changes") : draftBadge(playbook) || versionBadge(playbook),
    about: differs && `This draft is not published. ${inUse}`,
    actions: !isDeleted(playbook) && actions(playbook, user),
  });
}

/** Publishes the draft if it is unchanged on the server. Asks first if that would break or miss any task. */
async function publish(draft) {
  const [url, seen] = [path`/playbooks/${draft.id}`, { ifMatch: etagOf(draft) }];
  const { breaks, waits } = await (await api.raw(`${url}/check`, seen)).json();
  const broken = h("ul.losses", ...breaks.map((each) => h("li", h("strong", each.task_name), ": ", each.reason)));
  const title = `Publishing will break ${plural(breaks.length, "task")}`;
  if (breaks.length && !(await confirmed(title, broken, "Publish anyway"))) return null;
  const waiting = [
    h("p.muted", "They run as others. Each keeps its version until its owner accepts this one, or you take it over."),
    h("ul.losses", ...waits.map((each) => h("li", h("strong", each.task_name), ": ", each.owner_id))),
  ];
  const notYet = `${plural(waits.length, "task")} will not run it yet`;
  if (waits.length && !(await confirmed(notYet, waiting, "Publish"))) return null;
  return api.post(`${url}/publish`, undefined, seen);
}

export async function playbookPage({ id, user, signal }) {
  const [stored, agents] = await Promise.all([id && loadForEditing("playbook", id), agentSuggestions()]);
  const versions = stored && !isDeleted(stored) ? await api.get(path`/playbooks/${id}/versions`) : [];
  const { [id]: _, ...others } = await publishedPlaybooks(stored?.owner_id ?? user.email, stored?.team);
  const [top, published] = [h("div"), h("div.stack", versionList(versions))];
  let isDirty = false;
  let newest = stored?.latest_version ?? null;

  function draw(playbook) {
    const fields = new Fields(playbook ?? { name: "", steps: [freshStep()] });
    return { fields, content: playbookFields(fields, agents, others, user) };
  }

  function onShow(playbook, dirty = isDirty) {
    isDirty = dirty;
    fill(top, heading(playbook, dirty, user));
    if (!playbook || playbook.latest_version === newest) return;
    newest = playbook.latest_version;
    const list = (all) => fill(published, versionList(all));
    api.get(path`/playbooks/${playbook.id}/versions`).then(list, (error) => fill(published, error.message));
  }

  async function onSaved(draft, { pressed }) {
    const version = pressed === "publish" && (await publish(draft));
    if (version) onShow(Object.assign(draft, { latest_version: version.version, unpublished_changes: false }));
    toast(version ? `Version ${version.version} is published.` : "The draft is saved.");
  }

  const address = (playbookId) => path`/playbooks/${playbookId}`;
  const buttons = [submit("Save draft", "plain"), submit("Save and publish", "primary", "publish")];
  const form = editor({ noun: "playbook", stored, signal, draw, onShow, address, actions: buttons, onSaved });
  return h("div.stack.narrow", top, form, published);
}
