import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { go, link, linkButton } from "../lib/router.js";
import { plural, when } from "../lib/format.js";
import { text } from "../parts/controls.js";
import { formDialog } from "../parts/form.js";
import { pagedList } from "../parts/paged.js";
import { agentSuggestions } from "../parts/task-actions.js";
import { badge, button, disclosure, empty, header, picker } from "../parts/widgets.js";

export const versionBadge = ({ latest_version: version }) => version && badge("published", `Version ${version}`);
export const draftBadge = ({ unpublished_changes: differs, problems }) =>
  differs && badge("draft", problems.length ? "Unfinished draft" : "Draft");

export async function playbooksPage({ signal, user }) {
  const name = (each) => [
    h("div.name", link(path`/playbooks/${each.id}`, each.name)),
    h("div.subtitle", each.unpublished_changes && "Draft: ", each.steps.map((step) => step.name).join(" → ")),
  ];
  const advice = "A playbook is a list of steps. Each can use earlier results, and can wait for your approval.";
  const list = await pagedList(signal, {
    load: (page) => api.get("/playbooks", page),
    columns: [
      ["Playbook", name],
      ...(user.groups.length ? [["Team", (each) => each.team, "wide muted"]] : []),
      ["Published", (each) => versionBadge(each) || draftBadge(each), "state"],
      ["Edited", (each) => when(each.updated_at), "wide short number muted"],
    ],
    nothing: () => empty("No playbooks yet", advice, linkButton("/templates", "Start from a template")),
  });
  return [header("Playbooks", { actions: linkButton("/playbooks/new", "New playbook", "primary") }), list];
}

/** Where an agent is left blank, the copy uses the agent of the task that runs it. */
function cloneDialog(template, agents, agent) {
  const role = (fields, [name, tools]) =>
    fields.add(`agents.${name}`, `Agent for ${name}`, text, {
      suggestions: agents,
      placeholder: "The default",
      hint: `It needs ${tools}.`,
    });
  const layout = (fields) => [
    fields.add("name", "Name", text),
    fields.add("dynamic_agent_id", "Default agent", text, { suggestions: agents, placeholder: "The task's" }),
    Object.entries(template.roles).map((each) => role(fields, each)),
  ];
  async function copy(given) {
    const playbook = await api.create(path`/templates/${template.id}/clone`, { ...given, agents: given.agents ?? {} });
    go(path`/playbooks/${playbook.id}`);
  }
  const source = { name: template.name, dynamic_agent_id: agent };
  formDialog("Copy into a playbook", "Create playbook", source, layout, copy, { keep: `template ${template.id}` });
}

export async function templatesPage({ signal }) {
  const agents = await agentSuggestions();
  let agent = Object.keys(agents)[0] ?? "";
  let picked = null; // only an agent that the person chose goes into a copy
  const tile = (template) =>
    h(
      "section.card.padded.tile",
      h("div.toolbar", h("h2", template.name), badge(template.readiness)),
      h("p.muted", template.description),
      template.reasons.length > 0 && disclosure("What it needs", ...template.reasons.map((reason) => h("p", reason))),
      h(
        "footer.toolbar",
        h("span.muted", plural(template.definition.steps.length, "step")),
        button("Use", () => cloneDialog(template, agents, picked), "plain", { ariaLabel: `Use ${template.name}` }),
      ),
    );
  const load = () => api.get("/templates", { dynamic_agent_id: agent });
  const tiles = await live(signal, load, (templates) => h("div.tiles", templates.map(tile)), 60_000);
  const choices = {
    "": "Each role's own agent",
    ...Object.fromEntries(Object.keys(agents).map((id) => [id, `With ${id}`])),
  };
  const agentPicker = picker("Agent", choices, agent, (chosen) => {
    [agent, picked] = [chosen, chosen || null];
    tiles.refresh();
  });
  return [header("Templates", { about: "Copy one into a playbook of your own.", actions: agentPicker }), tiles];
}
