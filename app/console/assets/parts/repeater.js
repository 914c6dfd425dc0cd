// A field that is a list of small documents, such as a playbook's steps or a filter's conditions.
import { h } from "../lib/dom.js";
import { refill } from "../lib/live.js";
import { Fields } from "./form.js";
import { button } from "./widgets.js";

/** `layout` is given an item's `Fields`. `pack` turns the items into the field's value. */
export function repeater(items, { noun, fresh, layout, ordered, pack = (all) => (all.length ? all : null) }) {
  const list = h(ordered ? "ol.repeater.ordered" : "ul.repeater");
  const error = h("p.error", { hidden: true });
  let entries = items.map(entry);
  let rearranged = false;

  function arrange(next) {
    [entries, rearranged] = [next, true];
    draw();
  }

  function entry(item) {
    const fields = new Fields(item);
    const without = () => entries.filter((each) => each !== made);
    const move = (by) => () => arrange(without().toSpliced(Math.max(0, entries.indexOf(made) + by), 0, made));
    const tool = (sign, name, action) => button(sign, action, "quiet", { ariaLabel: name, title: name });
    const tools = [
      ordered && [tool("↑", `Move ${noun} up`, move(-1)), tool("↓", `Move ${noun} down`, move(1))],
      tool("×", `Remove ${noun}`, () => arrange(without())),
    ];
    const made = { fields, node: h("li", h("div.stack", layout(fields)), h("div.tools", tools)) };
    return made;
  }

  function add() {
    arrange([...entries, entry(fresh())]);
    entries.at(-1).node.querySelector("input, select").focus();
  }

  function complain(sentence, path = "") {
    const [index, ...deeper] = path.split(".");
    if (entries[index]?.fields.complain(sentence, deeper.join("."))) return true;
    Object.assign(error, { hidden: false, textContent: sentence });
    (entries[index]?.node.querySelector("input") ?? adder).ariaInvalid = "true";
    return true;
  }

  const draw = () => refill(list, () => entries.map((each) => each.node));
  const adder = button(`Add ${noun}`, add);
  draw();
  return {
    node: h("div.stack", list, error, h("div.actions", adder)),
    changed: () => rearranged || entries.some((each) => each.fields.changed),
    read: () => pack(entries.map((each) => each.fields.applyTo())),
    complain,
  };
}
