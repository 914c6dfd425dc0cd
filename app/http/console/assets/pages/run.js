import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { eventReader } from "../lib/events.js";
import { pause, poll, section } from "../lib/live.js";
import { scrollWith } from "../lib/scrolling.js";
import { keepingPlace } from "../lib/steady.js";
import { approvalCard } from "../parts/approval.js";
import { markdown } from "../parts/markdown.js";
import { runActions } from "../parts/run-actions.js";
import { deliveryCard, requestCard, runFacts, runNotices } from "../parts/run-facts.js";
import { isFinished, runColumns } from "../parts/runs.js";
import { isSettled } from "../parts/settled.js";
import { Transcript } from "../parts/transcript.js";
import { badge, card, header, padded, rows, table } from "../parts/widgets.js";

const MOST_FOLLOW_UPS = 100;
const [RUNNING_MS, WAITING_MS] = [500, 1000];

function followUpsCard(runs) {
  const columns = runColumns({ named: false });
  const cut = runs.length === MOST_FOLLOW_UPS && h("span.muted", `The latest ${MOST_FOLLOW_UPS}`);
  return runs.length > 0 && card("Follow-ups", table(columns, rows(columns, runs.toReversed())), cut);
}

/** Each approval that is seen pending gets a card, which stays. */
function questions() {
  const [node, cards] = [h("div.stack"), new Map()];
  function update({ approvals, playbook, steps }) {
    for (const approval of approvals) {
      if (approval.status === "pending" && !cards.has(approval.id)) {
        const title = ["Decision", playbook && h("span.muted", ` · ${steps[approval.step].name}`)];
        cards.set(approval.id, node.appendChild(approvalCard(approval, title)));
      }
      cards.get(approval.id)?.update(approval);
    }
  }
  return Object.assign(node, { update, pending: () => [...cards.values()].find((each) => !isSettled(each)) });
}

export async function runPage({ id, signal, temporal }) {
  const load = () =>
    Promise.all([api.get(path`/runs/${id}`), api.get("/runs", { parent_run_id: id, limit: MOST_FOLLOW_UPS })]);
  let run;
  let told = {}; // the last `state` or `end` event

  const state = Object.assign(section(), { role: "status" });
  const [actions, asked, transcript] = [runActions(), questions(), new Transcript()];
  const [about, notices, answer, followUps, request] = Array.from({ length: 5 }, section);
  const isAllTold = () => told.ended && told.state === run.state && told.attempts === run.attempts.length;

  // A run that is opened later begins with its answer. One that is watched ends with it.
  let beginsWithAnswer;
  function drawAnswer() {
    const missing = beginsWithAnswer || (isAllTold() && !transcript.has(run.response_full ?? ""));
    const title = run.state === "success" ? "Result" : "The answer, as far as it got";
    answer.show(missing && run.response_full, (text) => text && card(title, padded(markdown(text))));
  }

  function draw([latest, children]) {
    run = latest;
    beginsWithAnswer ??= run.state === "success" && Boolean(run.response_full);
    transcript.open = !beginsWithAnswer;
    state.show(run.state, badge);
    actions.update(run);
    asked.update(run);
    transcript.outline(run);
    about.show(run, () => runFacts(run, temporal));
    notices.show(run, runNotices);
    followUps.show(children, followUpsCard);
    request.show([run.message, run.request_prompt, run.inputs], () => requestCard(run));
    drawAnswer();
  }

  const warning = await poll(signal, load, (found) => keepingPlace(() => draw(found)));

  function tell([name, data]) {
    transcript.handlers[name]?.(data);
    if (name === "state" || name === "end") told = { ...data, ended: name === "end" };
  }

  async function follow() {
    const news = eventReader(id, signal);
    while (!signal.aborted) {
      if (!isAllTold()) {
        const events = await news().catch(() => []); // the poll above reports an outage
        keepingPlace(() => {
          events.forEach(tell);
          drawAnswer();
        });
        if (events.length && (told.state !== run.state || told.attempts !== run.attempts.length)) {
          await warning.refresh();
        }
      }
      await pause(run.state === "running" ? RUNNING_MS : WAITING_MS);
    }
  }

  const [steps, end] = [card("Steps", padded(transcript.node)), h("div.end-of-output")];
  const output = h("div.stack", asked, notices, beginsWithAnswer ? [answer, steps] : [steps, answer], end);
  const following = !isFinished(run) && !history.state?.scrollY;
  actions.onclick = scrollWith(output, () => asked.pending() ?? end, { signal, following });
  follow();
  return [
    header(`Run ${run.run_id.slice(0, 8)}`, { parent: [path`/tasks/${run.task_id}`, run.task_name], beside: state }),
    actions,
    about,
    output,
    followUps,
    run.delivery && deliveryCard(run),
    request,
    warning,
  ];
}
