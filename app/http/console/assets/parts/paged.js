// A live list that the API pages with a cursor.
import { live } from "../lib/live.js";
import { keep } from "../lib/router.js";
import { card, pager, rows, table } from "./widgets.js";

/** `load` takes `{ limit, cursor }`. The result's `restart` goes back to the first page, after a filter changes. */
export async function pagedList(signal, { load, columns, nothing, id = "id", size = 25 }) {
  let cursors = history.state?.cursors ?? [];
  const goTo = (next) => () => {
    keep({ cursors: (cursors = next) });
    return list.refresh();
  };

  function draw(found, keepOrder) {
    const items = keepOrder(found.slice(0, size), (item) => item[id]);
    const back = cursors.length > 0 && goTo(cursors.slice(0, -1));
    const forward = found.length > size && goTo([...cursors, items.at(-1)[id]]);
    const body = items.length ? table(columns, rows(columns, items)) : nothing();
    return card(null, [body, pager(back, forward, `Page ${cursors.length + 1}`)]);
  }

  const list = await live(signal, () => load({ limit: size + 1, cursor: cursors.at(-1) }), draw);
  return Object.assign(list, { restart: goTo([]) });
}
