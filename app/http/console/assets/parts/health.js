// The warning that every page shows while the service itself is in trouble.
import { consoleApi } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { every } from "../lib/live.js";

const CHECK_MS = 10_000;
const CONCERNS = {
  no_live_worker: "No worker is running, so runs wait in the queue.",
  dispatch_late: "Runs are starting late.",
  scheduler_late: "Schedules are firing late.",
};

function inWords({ concerns, dispatched }) {
  const sentences = concerns.flatMap((concern) => CONCERNS[concern] ?? []);
  if (!dispatched) sentences.push("AUTOMATION_RUNTIME_MODE keeps your runs from being dispatched.");
  return sentences.join(" ");
}

const unknown = (error) => `The service's health is unknown. ${error.message}`;

/** It overlays the bottom of the window, so showing it shifts nothing. */
export function healthWarning() {
  const node = h("p.health.warning", { role: "status" });
  async function check() {
    const text = await consoleApi.get("/health").then(inWords, unknown);
    if (text !== node.textContent) node.textContent = text; // or a screen reader would say it again
  }
  check();
  every(CHECK_MS, check);
  return node;
}
