// Parts of a page that keep themselves up to date.
import { api } from "./api.js";
import { fill, h } from "./dom.js";
import { CONTROLS, identity, inUse, keepingPlace, pressEnded } from "./steady.js";

/** Waits that long, and then until the tab is in view. */
export async function pause(ms) {
  await new Promise((resolve) => setTimeout(resolve, ms));
  if (document.hidden) await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
}

/** Repeats `action` while the tab is in view. A slow one is never overtaken by the next. */
export async function every(ms, action, signal) {
  for (;;) {
    await pause(ms);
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

/**
 * Gives `use` what `load` gives, now and again. It is also told whether the person asked, through the result's
 * `refresh`. The result is a notice, which shows while loading fails.
 */
export async function poll(signal, load, use, ms = 5000) {
  const warning = h("p.notice.warning.outdated", { role: "status", hidden: true });
  let [latest, asked] = [0, false];

  async function update() {
    const turn = ++latest;
    const data = await load();
    await pressEnded();
    if (turn !== latest || signal.aborted) return;
    warning.hidden = true;
    use(data, asked);
    asked = false;
  }
  const warn = (error) =>
    Object.assign(warning, { hidden: false, textContent: `This may be out of date. ${error.message}` });
  const again = () => update().catch(warn);
  function refresh() {
    asked = true;
    return again();
  }

  await update();
  every(ms, again, signal);
  api.changes.addEventListener("change", again, { signal });
  return Object.assign(warning, { refresh });
}

/**
 * Draws what `load` gives, and again when that changes. If a later load fails, what was shown stays.
 * A list passes its items through `draw`'s second argument, `steady(items, idOf)`. While the pointer or the focus is
 * in it, its rows then keep their places, and a button offers the new order.
 */
export async function live(signal, load, draw, ms = 5000) {
  const body = h("div.stack");
  const catchUp = h("button.button", { type: "button", onclick: () => warning.refresh() }, "Update the list");
  const offer = h("div.offer", { hidden: true }, catchUp);
  let [shown, rows] = [null, []];

  function steady(items, idOf, holding) {
    const fresh = new Map(items.map((item) => [idOf(item), item]));
    rows = holding && rows.length ? rows.map((row) => fresh.get(idOf(row)) ?? row) : items;
    offer.hidden = rows.length === items.length && rows.every((row, index) => row === items[index]);
    return rows;
  }

  function show(data, asked) {
    const [text, holding] = [JSON.stringify(data), !asked && inUse(body)];
    if (!asked && text === shown && (holding || offer.hidden)) return;
    shown = text;
    keepingPlace(() => {
      offer.hidden = true;
      refill(body, () => draw(data, (items, idOf) => steady(items, idOf, holding)));
    });
  }

  const warning = await poll(signal, load, show, ms);
  return Object.assign(h("div.live", warning, offer, body), { refresh: warning.refresh });
}

export function debounced(action, ms = 250) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, ms);
  };
}
