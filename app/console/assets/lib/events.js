// Follows a run's server-sent events. `EventSource` cannot send the session's key, so this uses `fetch`.
import { api, path } from "./api.js";

const RECONNECT_MS = 2000;

async function* frames(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const whole = (rest + chunk.value).split("\n\n");
    rest = whole.pop();
    yield* whole.map((frame) => Object.fromEntries(frame.split("\n").map((line) => line.split(/: (.*)/, 2))));
  }
}

/** Calls `handlers[event]` with each event's data until the run ends, going on from where a connection broke. */
export async function followRun(runId, signal, handlers) {
  const headers = {};
  while (!signal.aborted) {
    try {
      for await (const { id, event, data } of frames(await api.raw(path`/runs/${runId}/events`, { signal, headers }))) {
        if (id) headers["Last-Event-ID"] = id;
        if (event) handlers[event]?.(JSON.parse(data));
        if (event === "end") return;
      }
    } catch (error) {
      if (error.status < 500) return; // the run is gone, or is no longer ours
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}
