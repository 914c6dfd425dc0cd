// Parts of a page that keep themselves up to date.
import { api } from "./api.js";
import { fill, h } from "./dom.js";

const FOCUSABLE = "a, button, input, select, textarea, summary";

/** Repeats `action` while the tab is in view. A slow one is never overtaken by the next. */
export async function every(ms, action, signal) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, ms));
    if (signal?.aborted) return;
    if (!document.hidden) await action();
  }
}

/** Replaces the content, and leaves the keyboard where it was. */
export function refill(node, content) {
  const focused = node.contains(document.activeElement) ? document.activeElement : null;
  const place = [...node.querySelectorAll(FOCUSABLE)].indexOf(focused);
  const fresh = content();
  const name = (each) => `${each.tagName} ${each.ariaLabel ?? each.getAttribute("href") ?? each.textContent}`;
  fill(node, fresh);
  if (!focused) return;
  const candidates = [...node.querySelectorAll(FOCUSABLE)];
  const successor = [focused, candidates[place], ...candidates].find(
    (each) => each?.isConnected && name(each) === name(focused),
  );
  (successor ?? node.closest("main"))?.focus({ preventScroll: true });
}

/** Draws what `load` gives, and again when that changes. If a later load fails, what was shown stays. */
export async function live(signal, load, draw, ms = 5000) {
  const [warning, body] = [h("p.notice.warning", { role: "status", hidden: true }), h("div.stack")];
  let [shown, latest] = [null, 0];

  async function update() {
    const turn = ++latest;
    const data = await load();
    const text = JSON.stringify(data);
    if (turn !== latest || signal.aborted) return;
    warning.hidden = true;
    if (text !== shown) refill(body, () => draw(data));
    shown = text;
  }
  const refresh = () =>
    update().catch((error) =>
      Object.assign(warning, { hidden: false, textContent: `This may be out of date. ${error.message}` }),
    );

  await update();
  every(ms, refresh, signal);
  api.changes.addEventListener("change", refresh, { signal });
  return Object.assign(h("div.stack", warning, body), { refresh });
}

export function debounced(action, ms = 250) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, ms);
  };
}
