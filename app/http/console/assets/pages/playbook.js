import { api, etagOf, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, linkButton } from "../lib/router.js";
import { counted, when } from "../lib/words.js";
import { editor } from "../parts/editor.js";
import { confirmed, Fields, submit } from "../parts/form.js";
import { publishedPlaybooks } from "../parts/playbook-choice.js";
import { freshStep, playbookFields } from "../parts/playbook-fields.js";
import { agentSuggestions } from "../parts/tasks.js";
import { badge, button, card, code, confirmThen, disclosure, header, padded, toast } from "../parts/widgets.js";
import { draftBadge, versionBadge } from "./playbooks.js";

function versionList(versions) {
  const entry = (each) =>
    disclosure(
      h("span", `Version ${each.version} `, h("span.muted", when(each.published_at), ` by ${each.published_by}`)),
      code(each),
    );
  return versions.length > 0 && card("Published versions", padded(versions.map(entry)));
}

function actions(playbook) {
  async function remove() {
    await api.delete(path`/playbooks/${playbook.id}`, undefined, { ifMatch: etagOf(playbook) });
    go("/playbooks");
  }
  const consequence = "The draft and every published version are deleted. This cannot be undone.";
  return [
    button("Delete", () => confirmThen(`Delete ${playbook.name}?`, consequence, "Delete playbook", remove)),
    playbook.latest_version && linkButton(path`/tasks/new?trigger=manual&playbook=${playbook.id}`, "Use in a task"),
  ];
}

/** The form shows the draft, so a version's number stands over it only while the two are the same. */
function heading(playbook, typed) {
  const parent = ["/playbooks", "Playbooks"];
  if (!playbook) return header("New playbook", { parent });
  const { name, latest_version: version, unpublished_changes: differs } = playbook;
  const inUse = version ? `Tasks still run version ${version}.` : "No task can run it yet.";
  return header(name, {
    parent,
    beside: typed ? badge("draft", "Unsaved changes") : draftBadge(playbook) || versionBadge(playbook),
    about: differs && `This draft is not published. ${inUse}`,
    actions: actions(playbook),
  });
}

/** Publishes this very draft, once the person knows which tasks that will break. */
async function publish(draft) {
  const [url, seen] = [path`/playbooks/${draft.id}`, { ifMatch: etagOf(draft) }];
  const { breaks } = await (await api.raw(`${url}/check`, seen)).json();
  const broken = h("ul.losses", ...breaks.map((each) => h("li", h("strong", each.task_name), ": ", each.reason)));
  const title = `Publishing will break ${counted(breaks.length, "task")}`;
  if (breaks.length && !(await confirmed(title, broken, "Publish anyway"))) return null;
  return api.post(`${url}/publish`, undefined, seen);
}

export async function playbookPage({ id, user, signal }) {
  const [stored, versions, agents] = await Promise.all([
    id && api.get(path`/playbooks/${id}`),
    id ? api.get(path`/playbooks/${id}/versions`) : [],
    agentSuggestions(),
  ]);
  const { [id]: _, ...others } = await publishedPlaybooks(stored?.owner_id ?? user.email);
  const [top, published] = [h("div"), h("div.stack", versionList(versions))];
  let isTyped = false;
  let newest = stored?.latest_version ?? null;

  function draw(playbook) {
    const fields = new Fields(playbook ?? { name: "", steps: [freshStep()] });
    return { fields, content: playbookFields(fields, agents, others) };
  }

  function shown(playbook, typed = isTyped) {
    isTyped = typed;
    fill(top, heading(playbook, typed));
    if (!playbook || playbook.latest_version === newest) return;
    newest = playbook.latest_version;
    const list = (all) => fill(published, versionList(all));
    api.get(path`/playbooks/${playbook.id}/versions`).then(list, (error) => fill(published, error.message));
  }

  async function done(draft, { pressed }) {
    const version = pressed === "publish" && (await publish(draft));
    if (version) shown(Object.assign(draft, { latest_version: version.version, unpublished_changes: false }));
    toast(version ? `Version ${version.version} is published.` : "The draft is saved.");
  }

  const address = (playbookId) => path`/playbooks/${playbookId}`;
  const buttons = [submit("Save draft", "plain"), submit("Save and publish", "primary", "publish")];
  const form = editor({ noun: "playbook", stored, signal, draw, shown, address, actions: buttons, done });
  return h("div.stack.narrow", top, form, published);
}
