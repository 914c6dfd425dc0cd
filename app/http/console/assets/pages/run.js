import { api, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { eventReader } from "../lib/events.js";
import { sleep, poll, section } from "../lib/live.js";
import { scrollWith } from "../lib/scrolling.js";
import { withoutLayoutShift } from "../lib/layout-shift.js";
import { approvalCard } from "../parts/approval.js";
import { markdown } from "../parts/markdown.js";
import { playbookName } from "../parts/playbook-choice.js";
import { writeCards } from "../parts/review.js";
import { runActions } from "../parts/run-actions.js";
import { deliveryCard, requestCard, runFacts, runNotices } from "../parts/run-facts.js";
import { isFinished, runColumns } from "../parts/runs.js";
import { isDecided } from "../parts/decided.js";
import { callsCard } from "../parts/tool-calls.js";
import { Transcript } from "../parts/transcript.js";
import { valueView } from "../parts/value.js";
import { badge, card, code, header, padded, rows, table } from "../parts/widgets.js";

const MAX_FOLLOW_UPS = 100;
const [RUNNING_MS, WAITING_MS] = [500, 1000];

function followUpsCard(runs) {
  const columns = runColumns({ named: false });
  const cut = runs.length === MAX_FOLLOW_UPS && h("span.muted", `The latest ${MAX_FOLLOW_UPS}`);
  return runs.length > 0 && card("Follow-ups", table(columns, rows(columns, runs.toReversed())), cut);
}

function resultView(text, step) {
  if (step?.for_each && step.output) return valueView(step.output);
  return step?.tool || step?.for_each ? code(text) : markdown(text);
}

/** Adds a card for each pending approval. The card stays after the decision. */
function approvalCards() {
  const [node, cards] = [h("div.stack"), new Map()];

  /** The run does not say whether its reader may approve. Until that is known, the service is there to refuse. */
  async function restrict(approval, title) {
    const asked = await api.get(path`/approvals/${approval.id}`).catch(() => null);
    const shown = cards.get(approval.id);
    if (asked?.may_approve !== false || isDecided(shown)) return;
    cards.set(approval.id, approvalCard(asked, title));
    shown.replaceWith(cards.get(approval.id));
  }

  function update({ approvals, playbook, steps }) {
    for (const approval of approvals) {
      if (approval.status === "pending" && !cards.has(approval.id)) {
        const title = ["Decision", playbook && h("span.muted", ` · ${steps[approval.step].name}`)];
        cards.set(approval.id, node.appendChild(approvalCard(approval, title)));
        restrict(approval, title);
      }
      cards.get(approval.id)?.update(approval);
    }
  }
  return Object.assign(node, { update, pending: () => [...cards.values()].find((each) => !isDecided(each)) });
}

export async function runPage({ id, signal, temporal }) {
  let run, nameOfPlaybook;
  let lastState = {}; // the last `state` or `end` event

  const state = Object.assign(section(), { role: "status" });
  const [actions, approvals, writes, transcript] = [runActions(), approvalCards(), writeCards(), new Transcript()];
  const [about, notices, answer, followUps, request, calls] = Array.from({ length: 6 }, section);
  const eventsMatchRun = () => lastState.state === run.state && lastState.attempts === run.attempts.length;
  const isCaughtUp = () => lastState.ended && eventsMatchRun();

  // The answer goes first if the run had succeeded when the page was opened, and otherwise after the output.
  let answerFirst;
  function drawAnswer() {
    const missing = answerFirst || (isCaughtUp() && !transcript.has(run.response_full ?? ""));
    const title = run.state === "success" ? "Result" : "The answer, as far as it got";
    const step = run.steps[run.attempts.at(-1)?.step];
    const isOutput = run.output !== null && step.output_schema !== null;
    answer.show([missing && !isOutput && run.response_full, run.output], ([text, output]) => [
      text && card(title, padded(resultView(text, step))),
      output !== null && card("Output", padded(valueView(output))),
    ]);
  }

  async function load() {
    const [latest, children] = await Promise.all([
      api.get(path`/runs/${id}`),
      api.get("/runs", { parent_run_id: id, limit: MAX_FOLLOW_UPS }),
    ]);
    nameOfPlaybook ??= latest.playbook && (await playbookName(latest.playbook));
    return [latest, children];
  }

  function draw([latest, children]) {
    run = latest;
    answerFirst ??= run.state === "success" && Boolean(run.response_full);
    transcript.open = !answerFirst;
    state.show(run.state, badge);
    actions.update(run);
    approvals.update(run);
    writes.update(run);
    transcript.outline(run);
    about.show(run, () => runFacts(run, nameOfPlaybook, temporal));
    notices.show(run, runNotices);
    calls.show(Boolean(run.usage), (usedModel) => usedModel && callsCard(id));
    followUps.show(children, followUpsCard);
    request.show([run.message, run.request_prompt, run.inputs], () => requestCard(run));
    drawAnswer();
  }

  const warning = await poll(signal, load, (found) => withoutLayoutShift(() => draw(found)));

  function applyEvent([name, data]) {
    transcript.handlers[name]?.(data);
    if (name === "state" || name === "end") lastState = { ...data, ended: name === "end" };
  }

  async function follow() {
    const readEvents = eventReader(id, signal);
    while (!signal.aborted) {
      if (!isCaughtUp()) {
        const events = await readEvents().catch(() => []); // the poll above reports an outage
        withoutLayoutShift(() => {
          events.forEach(applyEvent);
          drawAnswer();
        });
        if (events.length && !eventsMatchRun()) await warning.refresh();
      }
      await sleep(run.state === "running" ? RUNNING_MS : WAITING_MS);
    }
  }

  const [steps, end] = [card("Steps", padded(transcript.node)), h("div.end-of-output")];
  const output = h("div.stack", approvals, writes, notices, answerFirst ? [answer, steps] : [steps, answer], end);
  const following = !isFinished(run) && !history.state?.scrollY;
  actions.onclick = scrollWith(output, () => approvals.pending() ?? end, { signal, following });
  follow();
  return [
    header(`Run ${run.run_id.slice(0, 8)}`, { parent: [path`/tasks/${run.task_id}`, run.task_name], beside: state }),
    actions,
    about,
    output,
    calls,
    followUps,
    run.delivery && deliveryCard(run),
    request,
    warning,
  ];
}
