// A playbook's inputs, as a field each.
import { api, path } from "../lib/api.js";
import { anything } from "./controls.js";

/** The version that a run would take, which is never the draft. */
export async function publishedVersion({ id, version }) {
  const versions = path`/playbooks/${id}/versions`;
  return version ? api.get(`${versions}/${version}`) : (await api.get(versions, { limit: 1 }))[0];
}

/** Adds `inputs.NAME` for each input that is `declared`. One that is left blank is left out, and so takes its default. */
export const inputFields = (fields, declared) =>
  Object.entries(declared).map(([name, { description, required, default: usual = null }]) =>
    fields.add(`inputs.${name}`, name, anything, {
      like: usual,
      placeholder: typeof (usual ?? "") === "string" ? usual : JSON.stringify(usual),
      hint: [required && usual === null && "Required.", description].filter(Boolean).join(" "),
    }),
  );
