// A field that is a list of small documents, such as a playbook's steps or a filter's conditions.
import { fill, h } from "../lib/dom.js";
import { randomKey } from "../lib/idempotency.js";
import { refill } from "../lib/live.js";
import { sentenceCase } from "../lib/format.js";
import { Fields, readAt, same } from "./fields.js";
import { mergeItems } from "./merge-items.js";
import { button } from "./widgets.js";

/**
 * `layout` is given an item's `Fields`, among which `named` tells the items apart. `pack` turns the items into the
 * field's value.
 */
export function repeater(items, { noun, named, fresh, layout, ordered, pack = (all) => (all.length ? all : null) }) {
  const list = h(ordered ? "ol.repeater.ordered" : "ul.repeater");
  const elsewhere = h("p.elsewhere");
  let entries = items.map(entry);

  const kept = () => entries.filter((each) => !each.removed);
  const entered = () => kept().map(({ origin, fields }) => ({ origin, fields: fields.entered() }));

  function entry(item) {
    const fields = new Fields(item);
    const tool = (sign, name, action) => button(sign, action, "quiet", { ariaLabel: name, title: name });
    const tools = [
      ordered && tool("↑", `Move ${noun} up`, () => move(made, -1)),
      ordered && tool("↓", `Move ${noun} down`, () => move(made, 1)),
      tool("×", `Remove ${noun}`, () => remove(made)),
    ];
    const heading = ordered && h("span.label.numbered", sentenceCase(noun));
    const node = h("li", h("div.tools", heading, tools), h("div.stack", layout(fields)));
    const made = { origin: { key: randomKey(), item }, fields, node, name: () => fields.entered()[named] };
    return made;
  }

  const draw = () => refill(list, () => entries.map((each) => each.removed ?? each.node));

  function arrange(next = entries) {
    entries = next;
    draw();
    list.dispatchEvent(new Event("change", { bubbles: true }));
  }

  function move(moved, by) {
    const neighbour = kept()[kept().indexOf(moved) + by];
    if (neighbour) arrange(entries.map((each) => (each === moved ? neighbour : each === neighbour ? moved : each)));
  }

  // The Undo row takes the button's place and its focus, so a second press removes nothing more.
  function remove(gone) {
    function undo() {
      gone.removed = null;
      arrange();
      gone.node.querySelector(".field :is(input, select)").focus();
    }
    const what = [`Removed the ${noun} `, gone.name() && h("q", gone.name())];
    gone.removed = h("li.removed", { tabIndex: -1 }, button("Undo", undo), h("span.muted", what));
    arrange();
    gone.removed.focus({ preventScroll: true });
  }

  function add() {
    arrange([...entries, entry(fresh())]);
    entries.at(-1).node.querySelector(".field :is(input, select)").focus();
  }

  function restore(before, after) {
    const merged = mergeItems(before, after, kept(), { named, make: entry });
    entries = merged.entries;
    fill(
      elsewhere,
      merged.notes.map(([name, what]) => `The ${noun} “${name}” ${what}. `),
    );
    draw();
  }

  function showError(sentence, path = "") {
    const [index, ...deeper] = path.split(".");
    const fields = kept()[index]?.fields;
    return Boolean(fields?.showError(sentence, deeper.join(".")) || fields?.showError(sentence, named));
  }

  const initially = entered();
  draw();
  return {
    node: h("div.stack", elsewhere, list, h("div.actions", button(`Add ${noun}`, add))),
    changed: () => !same(entered(), initially),
    read: () => pack(kept().map((each, index) => readAt([index], () => each.fields.applyTo()))),
    entered,
    restore,
    showError,
  };
}
