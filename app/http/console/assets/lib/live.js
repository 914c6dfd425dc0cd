// Parts of a page that keep themselves up to date.
import { api } from "./api.js";
import { fill, h } from "./dom.js";
import { CONTROLS, identity, inUse, withoutLayoutShift, pressEnded } from "./layout-shift.js";

/** Waits that long, and then until the tab is in view. */
export async function sleep(ms) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  if (document.hidden) await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
}

/** Repeats `action` while the tab is in view. A slow one is never overtaken by the next. */
export async function every(ms, action, signal) {
  for (;;) {
    await sleep(ms);
    if (signal?.aborted) return;
    await action();
  }
}

/** Replaces the content, and leaves the keyboard where it was. */
export function refill(node, content) {
  const focused = node.contains(document.activeElement) ? document.activeElement : null;
  const [place, name] = [[...node.querySelectorAll(CONTROLS)].indexOf(focused), focused && identity(focused)];
  fill(node, content());
  if (!focused) return;
  const candidates = [...node.querySelectorAll(CONTROLS)];
  const successor = [focused, candidates[place], ...candidates].find(
    (each) => each?.isConnected && identity(each) === name,
  );
  (successor ?? node.closest("main"))?.focus({ preventScroll: true });
}

/** A part of a page. Its `show(data, draw)` redraws it only if the data has changed. */
export function section() {
  const node = h("div.stack");
  let shown;
  function show(data, draw) {
    const text = JSON.stringify(data);
    if (text !== shown) refill(node, () => draw(data));
    shown = text;
  }
  return Object.assign(node, { show });
}

let paused = false;

/** Until `action` ends, no poll loads again or reports a failure. */
export async function withPollsPaused(action) {
  paused = true;
  try {
    await action();
  } finally {
    paused = false;
  }
}

/**
 * Calls `use(data, requested)` with the result of `load`: now, every `ms`, and after each change made through the API.
 * Returns a notice that shows while loading fails. Its `refresh()` loads at once, with `requested` true.
 */
export async function poll(signal, load, use, ms = 5000) {
  const notice = h("p.notice.warning.outdated", { role: "status", hidden: true });
  let [latest, requested] = [0, false];

  async function update() {
    const request = ++latest;
    const data = await load();
    await pressEnded();
    if (request !== latest || signal.aborted) return;
    notice.hidden = true;
    use(data, requested);
    requested = false;
  }
  function warn(error) {
    if (!paused) Object.assign(notice, { hidden: false, textContent: `This may be out of date. ${error.message}` });
  }
  async function again() {
    if (!paused) await update().catch(warn);
  }
  function refresh() {
    requested = true;
    return again();
  }

  await update();
  every(ms, again, signal);
  api.changes.addEventListener("change", again, { signal });
  return Object.assign(notice, { refresh });
}

/**
 * Draws what `load` gives, and again when that changes. If a later load fails, what was shown stays.
 * A list passes its items through `draw`'s second argument, `keepOrder(items, idOf)`. Its rows then stay in place while
 * the pointer or the focus is in it, and a button offers the new order.
 */
export async function live(signal, load, draw, ms = 5000) {
  const body = h("div.stack");
  const catchUp = h("button.button", { type: "button", onclick: () => notice.refresh() }, "Update the list");
  const offer = h("div.offer", { hidden: true }, catchUp);
  let [shown, rows] = [null, []];

  function keepOrder(items, idOf, holding) {
    const fresh = new Map(items.map((item) => [idOf(item), item]));
    rows = holding && rows.length ? rows.map((row) => fresh.get(idOf(row)) ?? row) : items;
    offer.hidden = rows.length === items.length && rows.every((row, index) => row === items[index]);
    return rows;
  }

  function show(data, requested) {
    const [text, holding] = [JSON.stringify(data), !requested && inUse(body)];
    if (!requested && text === shown && (holding || offer.hidden)) return;
    shown = text;
    withoutLayoutShift(() => {
      offer.hidden = true;
      refill(body, () => draw(data, (items, idOf) => keepOrder(items, idOf, holding)));
    });
  }

  const notice = await poll(signal, load, show, ms);
  return Object.assign(h("div.live", notice, offer, body), { refresh: notice.refresh });
}

export function debounced(action, ms = 250) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, ms);
  };
}
