import { runHistory } from "../parts/runs.js";
import { header } from "../parts/widgets.js";

export async function runsPage(context) {
  const { list, filter } = await runHistory(context, "/runs", { advice: "Each firing of a task is listed here." });
  return [header("Runs", { actions: filter }), list];
}
