// A three-way merge of lists: applies unsaved edits to a list that may have changed elsewhere.
import { same } from "./fields.js";

/** Inserts into `first` the items that only `second` has, each after its predecessor in `second`. */
function interleave(first, second) {
  const all = [...first];
  second.forEach((each, index) => all.includes(each) || all.splice(all.indexOf(second[index - 1]) + 1, 0, each));
  return all;
}

/**
 * `before` and `after` are what a repeater had `entered`, and `current` its entries now. Gives the entries to show,
 * and a note `[name, what]` for each that was added or removed elsewhere. With no `before`, `after` replaces all.
 */
export function mergeItems(before, after, current, { named, make }) {
  const [old, unmatched, notes] = [before ?? [], new Set(current), []];
  const take = (entry) => (unmatched.delete(entry) ? entry : undefined);
  const takeIf = (fits) => take([...unmatched].find(fits));
  const placeOf = (state) => old.findIndex((each) => each.origin.key === state.origin.key);

  // Items have no ids, so they are matched by name, and failing that by position.
  const matches = old
    .map((was) => takeIf((entry) => entry.name() === was.fields[named]))
    .map((found, index) => found ?? take(current[index]));
  // Every snapshot of the repeater shares the `origin` object, so this updates the key in all of them.
  matches.forEach((entry, index) => entry && (entry.origin.key = old[index].origin.key));

  const typed = after.flatMap((state) => {
    const was = old[placeOf(state)];
    const isAlike = ({ fields }) => same(fields.source, state.origin.item) || same(fields.entered(), state.fields);
    const found = was ? matches[placeOf(state)] : takeIf(isAlike);
    if (was && !found) {
      const untouched = same(was, state);
      notes.push([was.fields[named], `was removed elsewhere${untouched ? "" : ", and is back with your changes"}`]);
      if (untouched) return [];
    }
    const entry = found ?? make(state.origin.item);
    entry.origin.key = state.origin.key;
    entry.fields.restore(found && was?.fields, state.fields);
    return entry;
  });
  if (!before) return { entries: typed, notes };

  for (const entry of unmatched) notes.push([entry.name(), "was added elsewhere"]);
  const removed = matches.filter((entry, index) => {
    if (!entry || typed.includes(entry)) return false;
    const untouched = same(entry.fields.entered(), old[index].fields);
    if (!untouched) notes.push([entry.name(), "was changed elsewhere, so it is not removed"]);
    return untouched;
  });
  const theirs = current.filter((entry) => !removed.includes(entry));
  const places = after.map(placeOf).filter((place) => place >= 0);
  const reordered = places.some((place, index) => place < places[index - 1]);
  return { entries: reordered ? interleave(typed, theirs) : interleave(theirs, typed), notes };
}
