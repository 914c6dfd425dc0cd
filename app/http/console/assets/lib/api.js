// Calls to the REST API (`api`) and to the console's own routes (`consoleApi`).
import { withKey } from "./idempotency.js";

/** The console's path, with any prefix that a proxy serves it under, and no final slash. */
export const CONSOLE = new URL("../..", import.meta.url).pathname.slice(0, -1);

/** Includes the path prefix, since two installations under one origin share the browser's storage. */
export const storageKey = (name) => `${CONSOLE.replace(/\/console$/, "")}autonomous.${name}`;
export const SESSION_KEY = storageKey("key");

/** `status` is undefined when no reply came. Each of `errors` is `{ field: ["steps", 0, "prompt"], message }`. */
export class ApiError extends Error {
  constructor(message, status, errors = []) {
    super(message);
    Object.assign(this, { status, errors });
  }
}

const etags = new WeakMap();

/** The ETag that came with this very object, for `ifMatch`. A copy of the object has none. */
export const etagOf = (reply) => etags.get(reply);

/** A template tag that keeps each value within its own segment of the path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** Keeps the digits of an integer that a double would round, so that saving a task does not alter it. */
export const parseJson = (text) =>
  JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );

function unreachable() {
  throw new ApiError("The service cannot be reached.");
}

async function send(url, { body, headers, ifMatch, idempotencyKey, ...options }) {
  const all = {
    "Content-Type": "application/json",
    "X-Console-Key": localStorage.getItem(SESSION_KEY),
    "If-Match": ifMatch,
    "Idempotency-Key": idempotencyKey,
    ...headers,
  };
  const request = {
    ...options,
    cache: "no-store",
    headers: Object.entries(all).filter(([, value]) => value !== undefined),
    body: body && JSON.stringify(body),
  };
  const reply = await fetch(url, request).catch(unreachable);
  if (reply.ok) return reply;
  if (reply.status === 401 && !url.includes("/sign-in/")) location.reload(); // which shows the sign-in page
  const { detail, errors } = await reply.json().catch(() => ({}));
  throw new ApiError(detail ?? `The service answered HTTP ${reply.status}.`, reply.status, errors);
}

async function read(reply) {
  if (reply.status === 204) return null;
  const value = parseJson(await reply.text().catch(unreachable));
  if (reply.headers.has("ETag")) etags.set(value, reply.headers.get("ETag"));
  return value;
}

const reads = new Map(); // the URL of each GET that is under way, by its AbortController

/** Aborts each GET that is under way and has this id in its URL. */
export function abortReadsOf(id) {
  for (const [controller, url] of reads) if (url.includes(encodeURIComponent(id))) controller.abort();
}

function client(base) {
  const changes = new EventTarget();
  const call = (method) => async (url, body, options) => read(await send(base + url, { method, body, ...options }));
  const change = (method) => (url, body, options) =>
    call(method)(url, body, options).finally(() => changes.dispatchEvent(new Event("change")));
  const post = change("POST");
  return {
    changes,
    raw: (url, options = {}) => send(base + url, options),
    get(url, query = {}) {
      const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
      const [target, controller] = [`${url}?${given}`, new AbortController()];
      reads.set(controller, target);
      return call("GET")(target, undefined, { signal: controller.signal }).finally(() => reads.delete(controller));
    },
    query: call("POST"), // a POST that changes nothing
    /** A POST with an idempotency key, so that it is safe to repeat after a lost reply. */
    create: (url, body, options) =>
      withKey([base + url, body], (idempotencyKey) => post(url, body, { ...options, idempotencyKey })),
    post,
    put: change("PUT"),
    delete: change("DELETE"),
  };
}

export const api = client(CONSOLE.replace(/console$/, "api/v1"));
export const consoleApi = client(`${CONSOLE}/api`);
