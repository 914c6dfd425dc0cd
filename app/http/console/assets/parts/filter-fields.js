// A webhook's filter. The condition on the provider's kind of event is offered as boxes to tick.
import { fill, h } from "../lib/dom.js";
import { checkboxes, choice, names, text } from "./controls.js";
import { columns, Fields } from "./form.js";
import { repeater } from "./repeater.js";

const isAt = (place, { source = "payload", field }) =>
  source === place?.source &&
  (source === "header" ? field.toLowerCase() === place.field.toLowerCase() : field === place.field);

/** The trigger's condition on its provider's kind of event, if it has one. */
export const eventCondition = (trigger, providers) =>
  trigger.filter?.conditions.find((each) => isAt(providers[trigger.provider]?.event_in, each));

function eventBoxes({ event_in: place, events: choices }, values) {
  const fields = new Fields({ values });
  const hint = "With none chosen, every event counts.";
  return {
    fields,
    node: place && fields.add("values", "Events", checkboxes, { choices, other: "Other events", hint }),
  };
}

const conditionFields = (each) =>
  columns(
    each.add("source", "Look in", choice, { choices: { payload: "Payload", header: "Header" } }),
    each.add("field", "Field", text, { mono: true, blank: "", placeholder: "action" }),
    each.add("values", "Is one of", names, {
      placeholder: "opened, reopened",
      hint: "Put a value that holds a comma in double quotes.",
    }),
  );

/** `provider` is the field in which one of `providers` is chosen. Each has events of its own. */
export function filterFields(fields, provider, providers) {
  const trigger = fields.source;
  const stored = eventCondition(trigger, providers);
  const others = repeater(trigger.filter?.conditions.filter((each) => each !== stored) ?? [], {
    noun: "filter",
    named: "field",
    fresh: () => ({ source: "payload", field: "", values: [] }),
    layout: conditionFields,
    pack: (all) => all,
  });
  const [boxes, made] = [h("div.stack"), new Map()];

  function events(name = provider.read()) {
    if (!made.has(name))
      made.set(name, eventBoxes(providers[name] ?? {}, name === trigger.provider ? stored?.values : null));
    return made.get(name);
  }

  function read() {
    const { values } = events().fields.applyTo();
    const all = [...others.read(), ...(values ? [{ ...providers[provider.read()].event_in, values }] : [])];
    return all.length ? all : null;
  }

  function restore(before, after) {
    events(after.provider).fields.restore(
      before?.provider === after.provider ? before.events : undefined,
      after.events,
    );
    others.restore(before?.others, after.others);
  }

  provider.input.onchange = () => fill(boxes, events().node);
  provider.input.onchange();
  return fields.adopt("filter.conditions", {
    node: [boxes, h("p.hint", "A delivery starts a run only if it also passes each filter."), others.node],
    changed: () =>
      others.changed() || events().fields.changed || Boolean(stored && provider.read() !== trigger.provider),
    entered: () => ({ provider: provider.read(), events: events().fields.entered(), others: others.entered() }),
    showError: (sentence, at) =>
      others.showError(sentence, at) || (at !== "" && events().fields.showError(sentence, "values")),
    read,
    restore,
  });
}
