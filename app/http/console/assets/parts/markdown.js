// The one place where text becomes markup. The service renders it, with raw HTML off.
import { consoleApi } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";

const rules = { createHTML: (html) => html };
const policy = globalThis.trustedTypes?.createPolicy("markdown", rules) ?? rules;
const PAUSE_MS = 150;

let queue = Promise.resolve(); // one request at a time, however many passages a run has

/** The result's `add` appends text as it streams in. Whatever cannot be rendered is shown as it is. */
export function markdown(text = "") {
  const node = h("div.prose");
  let due = false;

  async function render() {
    due = false;
    const { html } = await consoleApi.query("/markdown", { text }).catch(() => ({}));
    if (html) node.innerHTML = policy.createHTML(html);
    else fill(node, h("p.verbatim", text));
  }

  function add(more, pause = PAUSE_MS) {
    text += more;
    if (!due) setTimeout(() => (queue = queue.then(render)), pause);
    due = true;
  }

  if (text) add("", 0);
  return Object.assign(node, { add });
}
