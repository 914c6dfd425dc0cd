// A playbook's inputs, as a field each.
import { api, path } from "../lib/api.js";
import { anything } from "./controls.js";

/** The version that a run would take, which is never the draft. */
export async function publishedVersion({ id, version }) {
  const versions = path`/playbooks/${id}/versions`;
  return version ? api.get(`${versions}/${version}`) : (await api.get(versions, { limit: 1 }))[0];
}

/** Adds a field `inputs.NAME` for each declared input. A blank one is not sent, and so takes its default. */
export const inputFields = (fields, declared) =>
  Object.entries(declared).map(([name, { description, required, default: fallback = null }]) =>
    fields.add(`inputs.${name}`, name, anything, {
      like: fallback,
      placeholder: typeof (fallback ?? "") === "string" ? fallback : JSON.stringify(fallback),
      hint: [required && fallback === null && "Required.", description].filter(Boolean).join(" "),
    }),
  );
