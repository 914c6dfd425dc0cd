// Choosing a playbook from a list, and perhaps pinning its version.
import { api } from "../lib/api.js";
import { choice, number } from "./controls.js";

const A_PAGE = 500;

/** By id, the names of those that the owner's tasks can run. Two of one name are told apart by their ids. */
export async function publishedPlaybooks(owner) {
  const all = [];
  for (let page; !page || page.length === A_PAGE; all.push(...page)) {
    page = await api.get("/playbooks", { limit: A_PAGE, cursor: all.at(-1)?.id });
  }
  const usable = all.filter((each) => each.latest_version && each.owner_id.toLowerCase() === owner?.toLowerCase());
  const isUnique = (name) => usable.filter((each) => each.name === name).length === 1;
  return Object.fromEntries(usable.map(({ id, name }) => [id, isUnique(name) ? name : `${name} (${id})`]));
}

/** The two fields of the reference at `path`. A pin belongs to its playbook, and is back when that is chosen again. */
export function playbookChoice(fields, path, [label, versionLabel], choices) {
  const playbook = fields.add(`${path}.id`, label, choice, { choices, leads: true });
  const version = fields.add(`${path}.version`, versionLabel, number, { placeholder: "Latest" });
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
