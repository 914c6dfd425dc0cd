import { api } from "../lib/api.js";
import { runHistory } from "../parts/runs.js";
import { header } from "../parts/widgets.js";

const MAX_TASKS = 500; // in the filter; each task's own page lists its runs too

async function taskChoices({ user }) {
  const label = ({ name, owner_id: owner }) =>
    owner && owner.toLowerCase() !== user.email.toLowerCase() ? `${name} (${owner})` : name;
  const tasks = await api.get("/tasks", { limit: MAX_TASKS });
  return tasks.map((task) => [task.id, label(task)]).sort(([, one], [, other]) => one.localeCompare(other));
}

export async function runsPage(context) {
  const advice = "Each firing of a task is listed here.";
  const { list, filter } = await runHistory(context, "/runs", { advice, tasks: taskChoices(context) });
  return [header("Runs"), filter, list];
}
