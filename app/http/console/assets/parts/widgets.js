// The small pieces that every page is made of.
import { revealControlCharacters } from "../lib/control-characters.js";
import { fill, h, icon } from "../lib/dom.js";
import { restartGuard } from "../lib/double-click.js";
import { linkButton, link } from "../lib/router.js";
import { withClickGuard } from "../lib/layout-shift.js";
import { sentenceCase } from "../lib/format.js";

const TONES = {
  good: ["success", "accepted", "approved", "ready", "active", "published"],
  bad: [
    "failed",
    "rejected",
    "refused",
    "blocked",
    "expired",
    "over_capacity",
    "failing",
    "check_failed",
    "full",
    "unreadable",
    "access_revoked",
  ],
  waiting: [
    "needs_review",
    "waiting_approval",
    "asked",
    "ask",
    "unknown",
    "pending",
    "paused",
    "auto_paused",
    "needs_setup",
    "needs_secret",
    "needs_replay",
  ],
  busy: ["running", "queued"],
};

export const tone = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "neutral";
export const badge = (state, label = sentenceCase(state)) => h(`span.badge.${tone(state)}`, label);
export const notice = (kind, ...children) => h(`div.notice.${kind}`, ...children);
export const code = (value) =>
  h("pre", { tabIndex: 0 }, typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const external = (href, label, kind = "quiet") =>
  h(`a.button.${kind}`, { href, target: "_blank", rel: "noopener noreferrer" }, label, icon("external"));
export const disclosure = (title, ...children) =>
  h("details.disclosure", h("summary", title), h("div.stack", children));

/** Loads its content when opened, for something large such as a payload. Control characters are revealed. */
export function lazyDisclosure(title, load) {
  const body = h("div.stack", h("p.muted", "Loading…"));
  const node = disclosure(title, body);
  node.ontoggle = async () => {
    const content = node.open && (await load().catch((error) => notice("error", error.message)));
    if (content) withClickGuard(() => revealControlCharacters(fill(body, content)));
  };
  return node;
}

const toastHost = () => document.querySelector("dialog[open]") ?? document.getElementById("toasts") ?? document.body;

/** Says that something worked, and goes away. */
export function toast(text) {
  const node = toastHost().appendChild(h("p.toast", text));
  setTimeout(() => node.remove(), 3000);
}

const clearAlert = () => document.querySelector(".toast.error")?.remove();
addEventListener("popstate", clearAlert);

/** Says what went wrong. It moves nothing, and stays until it is closed, another action begins, or the page is left. */
export function showAlert(text) {
  clearAlert();
  const close = h("button", { type: "button", ariaLabel: "Close this message", onclick: clearAlert }, "×");
  toastHost().append(h("div.toast.error", h("p", { role: "alert" }, text), close));
}

/** Runs one action at a time for this control. Unlike `disabled`, this does not take the focus away. */
export async function busy(control, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  clearAlert();
  try {
    await action();
  } catch (error) {
    showAlert(error.message);
  } finally {
    control.ariaBusy = null;
    restartGuard();
  }
}

export function button(label, action, kind = "plain", properties = {}) {
  const node = h(`button.button.${kind}`, { type: "button", onclick: () => busy(node, action), ...properties }, label);
  return node;
}

export function header(title, { parent, beside, about, actions } = {}) {
  return h(
    "header.page",
    h(
      "div",
      parent && h("p.parent", link(...parent)),
      h("div.title", h("h1", title), beside),
      about && h("p.muted", about),
    ),
    h("div.actions", actions),
  );
}

export const card = (title, body, actions) =>
  h("section.card", title && h("header", h("h2", title), h("div.actions", actions)), body);
export const padded = (...children) => h("div.padded.stack", children);
export const empty = (title, text, ...actions) =>
  h("div.empty", h("h2", title), h("p.muted", text), actions.length > 0 && h("div.actions", actions));

export function failure(error) {
  const title = { 403: "Not yours to see", 404: "Not found" }[error.status] ?? "This page could not be loaded";
  const again = button("Try again", () => location.reload());
  return h("div.empty", { role: "alert" }, h("h1", title), h("p.muted", error.message), [
    h("div.actions", error.status < 500 ? linkButton("/", "Go to the overview") : again),
  ]);
}

export const facts = (named) =>
  h(
    "dl.facts",
    Object.entries(named).map(([name, value]) => value && h("div", h("dt", name), h("dd", value))),
  );

/** A column is `[title, cell, classes]`. A `wide` one is left out on a phone. */
export function table(columns, ...bodies) {
  const titles = columns.map(([title, , className]) => h("th", { scope: "col", className }, title));
  return h("table.list", h("thead", h("tr", titles)), bodies);
}

export const rows = (columns, items, heading) =>
  h(
    "tbody",
    heading && h("tr.group", h("th", { scope: "rowgroup", colSpan: columns.length }, heading)),
    items.map((item) => h("tr", ...columns.map(([, cell, className]) => h("td", { className }, cell(item))))),
  );

export function pager(back, forward, position) {
  if (!back && !forward) return null;
  const step = (label, action) => button(label, action, "plain", { disabled: !action, "data-repeatable": "" });
  return h("footer.pager", h("span.muted", position), step("Previous", back), step("Next", forward));
}

export const options = (choices, chosen) =>
  Object.entries(choices).map(([value, label]) => h("option", { value, selected: value === chosen }, label));

export const picker = (label, choices, chosen, choose) =>
  h("select.picker", { ariaLabel: label, onchange: (event) => choose(event.target.value) }, options(choices, chosen));

export function copyable(label, value) {
  const input = h("input.mono", { readOnly: true, value, ariaLabel: label, onfocus: () => input.select() });
  const copy = button("Copy", write, "plain", { ariaLabel: `Copy ${label}` });
  async function write() {
    input.select();
    if (!navigator.clipboard) throw new Error("Without HTTPS the browser lets no page copy. Press Ctrl-C.");
    await navigator.clipboard.writeText(value);
    fill(copy, "Copied");
    setTimeout(() => fill(copy, "Copy"), 2000);
  }
  return h("div.field", h("span.label", label), h("div.inline", input, copy));
}

/** `content` is given the function that closes the dialog. */
export function dialog(title, content) {
  const node = h("dialog", { ariaLabel: title, onclose: () => node.remove() });
  document.body.append(
    fill(
      node,
      h(
        "div.stack",
        h("h2", title),
        content(() => node.close()),
      ),
    ),
  );
  addEventListener("popstate", () => node.close(), { once: true });
  node.showModal();
}

export function confirmThen(title, warning, label, action) {
  dialog(title, (close) => [
    h("p.muted", warning),
    h(
      "div.actions.end",
      button("Keep it", close),
      button(label, () => action().then(close), "danger"),
    ),
  ]);
}
