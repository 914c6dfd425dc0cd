// Deleting the task or the playbook that a page shows.
import { abortReadsOf, api, path } from "../lib/api.js";
import { withPollsPaused } from "../lib/live.js";
import { go } from "../lib/router.js";
import { button, confirmThen } from "./widgets.js";

/** Asks first, and afterwards goes to the list. `noun` is "task" or "playbook". */
export function deleteButton(noun, { id, name, etag }, warning) {
  async function remove() {
    abortReadsOf(id);
    try {
      await api.delete(path`/${noun}s/${id}`, undefined, { ifMatch: etag ?? undefined });
    } catch (error) {
      if (error.status !== 404) throw error; // it is gone already, as when the first reply was lost
    }
    go(`/${noun}s`);
  }
  // A read that overlapped the deletion would find nothing, and the page would show that as a failure.
  const confirmed = () => withPollsPaused(remove);
  return button("Delete", () => confirmThen(`Delete ${name}?`, warning, `Delete ${noun}`, confirmed));
}
