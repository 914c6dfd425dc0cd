// A task's revisions and a playbook's versions: who changed what and when, and putting one back.
import { api, etagOf, path } from "../lib/api.js";
import { revealControlCharacters } from "../lib/control-characters.js";
import { fill, h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { go } from "../lib/router.js";
import { pagedList } from "./paged.js";
import { setupDialog } from "./webhook-setup.js";
import { button, dialog, notice, picker, showAlert, toast } from "./widgets.js";

const ACTIONS = {
  create_task: "Created",
  restore_task: "Restored",
  rotate_secret: "Secret replaced",
  hand_over_task: "Handed over",
  take_over_task: "Taken over",
};
const CHANNELS = { service: "The service", cascade: "The CAIPE UI", temporal: "Temporal" };
const SIGNS = { "+": "ins", "-": "del" };

function diffView({ changes }) {
  const line = (text) => h(SIGNS[text[0]] ?? "span", text === "@@" ? "…" : `${text[0]} ${text.slice(1)}`);
  const field = (change) => h("div.field", h("span.label", change.field), h("pre.diff", change.lines.map(line)));
  return revealControlCharacters(h("div.stack", changes.length ? changes.map(field) : h("p.muted", "No changes.")));
}

/** `url` is that of a revision or a version. */
async function showChanges(title, url, number) {
  const body = h("div", diffView(await api.get(`${url}/diff`)));
  const show = (base) =>
    api.get(`${url}/diff`, { base }).then(
      (diff) => fill(body, diffView(diff)),
      (error) => fill(body, notice("error", error.message)),
    );
  const choice = number > 1 && picker("Show", { "": "What it changed", 0: "All of it" }, "", show);
  dialog(title, (close) => [choice, body, h("div.actions.end", button("Close", close))]);
}

function confirmRestore(title, warning, diff, restore) {
  dialog(title, (close) => [
    h("p.muted", warning),
    diffView(diff),
    h(
      "div.actions.end",
      button("Cancel", close),
      button("Restore", () => restore().then(close), "primary"),
    ),
  ]);
}

function whatChanged({ number, action, fields }) {
  if (!action) return number === 1 ? "As it was first stored" : "Changed outside this release";
  return [ACTIONS[action] ?? "Edited", fields.length > 0 && h("span.muted", fields.join(", "))];
}

/** A task's tab. `?revision=3` opens that one. */
export async function revisionList({ signal, query, id }) {
  const all = path`/tasks/${id}/revisions`;
  const changes = (number) => showChanges(`Revision ${number}`, `${all}/${number}`, number);
  let latest;

  async function load(page) {
    const found = await api.get(all, page);
    if (!page.cursor) latest = found[0].number;
    return found;
  }

  async function restore(number) {
    const ifMatch = etagOf(await api.get(path`/tasks/${id}`)); // before the preview, so that it covers what is shown
    const [{ number: base }] = await api.get(all, { limit: 1 });
    const diff = await api.get(`${all}/${number}/diff`, { base, restorable: true });
    const done = diff.changes.length ? `Revision ${number} is restored.` : "Nothing changed.";
    const warning = "These changes are saved as a new revision. In a team, they can make you the task's owner.";
    confirmRestore(`Restore revision ${number}?`, warning, diff, async () => {
      const saved = await api.post(`${all}/${number}/restore`, undefined, { ifMatch });
      list.restart();
      if (saved.webhook_setup) setupDialog(saved, saved.webhook_setup.secret);
      else setTimeout(toast, 0, done); // once the dialog has closed
    });
  }

  const who = (each) => each.actor ?? CHANNELS[each.via] ?? "Unknown";
  const summary = (each) => [
    h("div.name", `${each.number}. `, whatChanged(each)),
    h("div.muted", who(each), each.at && [" · ", when(each.at)]),
  ];
  const list = await pagedList(signal, {
    load,
    id: "number",
    columns: [
      ["Revision", summary],
      ["Actions", ({ number }) => actions("revision", number, latest, changes, restore), "number unnamed"],
    ],
  });
  const asked = Number(query.get("revision"));
  if (asked) changes(asked).catch((error) => showAlert(error.message));
  return [h("div.toolbar", h("h2", "Revisions")), list];
}

function actions(noun, number, latest, changes, restore) {
  const action = (label, act) =>
    button(label, () => act(number), "plain", { ariaLabel: `${label}: ${noun} ${number}` });
  return h("div.actions.end", number !== latest && action("Restore", restore), action("Changes", changes));
}

/** The buttons for one of a playbook's published versions. */
export function versionActions({ id, version }, latest) {
  const [playbook, url] = [path`/playbooks/${id}`, path`/playbooks/${id}/versions/${version}`];

  async function restore() {
    const [draft, diff] = await Promise.all([api.get(playbook), api.get(`${url}/diff`, { base: latest })]);
    const lost = draft.unpublished_changes ? " The draft's unpublished changes are lost." : "";
    const warning = `It becomes the draft, and differs from version ${latest} as below. Tasks run it once you publish.`;
    confirmRestore(`Restore version ${version}?`, warning + lost, diff, async () => {
      await api.post(`${url}/restore?discard_draft=true`, undefined, { ifMatch: etagOf(draft) });
      go(playbook);
    });
  }

  return actions("version", version, latest, () => showChanges(`Version ${version}`, url, version), restore);
}
