// References to playbooks: showing one, choosing one from a list, and pinning its version.
import { api, path } from "../lib/api.js";
import { link } from "../lib/router.js";
import { choice, number } from "./controls.js";

const PAGE_SIZE = 500;

/** Falls back on the id, since the playbook may have been deleted. */
export const playbookName = ({ id }) =>
  api.get(path`/playbooks/${id}`).then(
    ({ name }) => name,
    () => id,
  );

export const playbookLink = ({ id, version }, name) => link(path`/playbooks/${id}`, name, version && ` v${version}`);

/** The names, by id, of the owner's and the team's published playbooks. A name that is not unique includes the id. */
export async function publishedPlaybooks(owner, team) {
  const all = [];
  for (let page; !page || page.length === PAGE_SIZE; all.push(...page)) {
    page = await api.get("/playbooks", { limit: PAGE_SIZE, cursor: all.at(-1)?.id });
  }
  const serves = (each) => (team && each.team === team) || each.owner_id.toLowerCase() === owner?.toLowerCase();
  const usable = all.filter((each) => each.latest_version && serves(each));
  const isUnique = (name) => usable.filter((each) => each.name === name).length === 1;
  return Object.fromEntries(usable.map(({ id, name }) => [id, isUnique(name) ? name : `${name} (${id})`]));
}

/** The id and version fields of the reference at `at`. Each playbook remembers its pinned version. */
export function playbookChoice(fields, at, [label, versionLabel], choices) {
  const playbook = fields.add(`${at}.id`, label, choice, { choices, dropsParent: true });
  const version = fields.add(`${at}.version`, versionLabel, number, { placeholder: "Latest" });
  const pins = new Map();
  let last = playbook.read();
  version.hidden = !last;
  playbook.input.addEventListener("change", () => {
    pins.set(last, version.input.value);
    last = playbook.read();
    version.input.value = pins.get(last) ?? "";
    version.hidden = !last;
  });
  return [playbook, version];
}
