// Reads a run's events. It polls, since a stream would hold one of the six connections that all tabs share.
import { api, path } from "./api.js";

const fieldsOf = (frame) => Object.fromEntries(frame.split("\n").map((line) => line.split(/: (.*)/, 2)));

/** The result gives the events since it was last called, each as `[name, data]`. */
export function eventReader(runId, signal) {
  const headers = {};
  return async () => {
    const reply = await api.raw(path`/runs/${runId}/events?follow=false`, { signal, headers });
    const frames = (await reply.text()).split("\n\n").slice(0, -1).map(fieldsOf);
    headers["Last-Event-ID"] = frames.findLast(({ id }) => id)?.id ?? headers["Last-Event-ID"];
    return frames.filter(({ event }) => event).map(({ event, data }) => [event, JSON.parse(data)]);
  };
}
