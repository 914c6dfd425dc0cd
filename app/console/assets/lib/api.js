// Calls to the REST API (`api`) and to the console's own routes (`own`).

export const SESSION_KEY = "autonomous.key";

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** A template tag that keeps each value within its own segment of the path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** Keeps the digits of an integer that a double would round, so that saving a task does not alter it. */
export const parseJson = (text) =>
  JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );

async function send(url, { body, headers, ...options }) {
  const request = {
    ...options,
    cache: "no-store",
    headers: { "Content-Type": "application/json", "X-Console-Key": localStorage.getItem(SESSION_KEY), ...headers },
    body: body && JSON.stringify(body),
  };
  const reply = await fetch(url, request).catch(() => {
    throw new Refusal("The service cannot be reached.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 && !url.includes("/sign-in/")) location.reload(); // which shows the sign-in page
  const { detail } = await reply.json().catch(() => ({}));
  throw new Refusal(detail ?? `The service answered HTTP ${reply.status}.`, reply.status);
}

function client(base) {
  const changes = new EventTarget();
  const read = async (reply) => (reply.status === 204 ? null : parseJson(await reply.text()));
  const call = (method) => async (url, body) => read(await send(base + url, { method, body }));
  const change = (method) => (url, body) =>
    call(method)(url, body).finally(() => changes.dispatchEvent(new Event("change")));
  return {
    changes,
    raw: (url, options = {}) => send(base + url, options),
    get(url, query = {}) {
      const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
      return call("GET")(`${url}?${given}`);
    },
    ask: call("POST"), // a POST that changes nothing
    post: change("POST"),
    put: change("PUT"),
    delete: change("DELETE"),
  };
}

export const api = client("/api/v1");
export const own = client("/console/api");
