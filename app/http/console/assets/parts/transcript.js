// A run's steps and attempts, filled in from its events.
import { revealControlCharacters } from "../lib/control-characters.js";
import { fill, h } from "../lib/dom.js";
import { duration, withoutAdvice } from "../lib/format.js";
import { section } from "../lib/live.js";
import { decisionRecord } from "./approval.js";
import { itemList } from "./items.js";
import { markdown } from "./markdown.js";
import { workerOf } from "./step-descriptions.js";
import { liveCall } from "./tool-calls.js";
import { valueView } from "./value.js";
import { badge, notice, tone } from "./widgets.js";

class AttemptView {
  #summary = h("summary");
  #output = h("div.output");
  #error = h("div");
  #tools = new Map();
  #passage = null;
  #described;
  text = "";

  /** A tool step's text is shown with its call, and that of a step with `for_each` with its items. */
  constructor(open, hidesText) {
    this.hidesText = hidesText;
    this.node = h("details.attempt", { open }, this.#summary, this.#output, this.#error);
  }

  /** As the run's document has it. */
  describe(attempt) {
    const text = JSON.stringify(attempt);
    if (text === this.#described) return;
    this.#described = text;
    const { finished_at: finished, running_seconds: seconds } = attempt;
    const took = finished && seconds > 0 && h("span.muted", duration(seconds));
    fill(this.#summary, `Attempt ${attempt.number}`, badge(attempt.state), took);
    fill(this.#error, attempt.error && notice("error", withoutAdvice(attempt.error)));
  }

  addText({ text }) {
    if (this.hidesText) return;
    this.text += text;
    this.#passage ??= this.#output.appendChild(markdown());
    this.#passage.add(text);
  }

  warn({ message }) {
    this.#output.append(notice("warning", message));
    this.#passage = null;
  }

  callTool(call) {
    this.#tools.set(call.id, this.#output.appendChild(liveCall(call)));
    this.#passage = null;
  }

  endTool(result) {
    if (!this.#tools.has(result.id)) this.callTool(result);
    this.#tools.get(result.id).end(result);
  }
}

/** A task without a playbook has one step, whose output the page shows as the run's. */
function outcomeOf({ skip_reason: skipped, output }, { playbook }) {
  if (skipped) return revealControlCharacters(h("p.muted", skipped));
  return playbook && output !== null && h("details.attempt", h("summary", "Output"), valueView(output));
}

export class Transcript {
  node = h("ol.timeline");
  #steps = [];
  #attempts = [];
  #outlined = [];
  #reported = 0; // how many attempts the events have named; CAIPE's runs have output but no attempts
  open = true; // whether attempts are drawn unfolded

  /** From the run's document, which also knows the steps that have not begun. */
  outline(run) {
    run.steps.forEach((step, index) => {
      const view = Object.assign(this.#step(index), { hidesText: Boolean(step.tool || step.for_each) });
      const { node, title, decisions, outcome } = view;
      const reached = index < run.step ? "success" : index === run.step ? run.state : "ahead";
      const state = step.skip_reason ? "skipped" : reached;
      const decided = run.approvals.filter((each) => each.step === index && each.status !== "pending");
      node.className = tone(state);
      fill(title, h("h3", run.playbook ? step.name : "Ask the agent"), h("span.muted", workerOf(step)));
      if (step.skip_reason) title.append(badge("skipped"));
      if (step.item_states) {
        view.items ??= node.insertBefore(itemList(run.run_id, index), outcome);
        view.items.update(step, state === "running");
      }
      outcome.show([step.skip_reason, run.playbook && step.output], () => outcomeOf(step, run));
      decisions.append(...decided.slice(decisions.childElementCount).map(decisionRecord));
    });
    run.attempts.forEach((attempt, index) => this.#attempts[index]?.describe(attempt));
    this.#outlined = run.attempts;
  }

  /** Whether the last attempt's live output, which can have gaps, holds the whole answer. */
  has(answer) {
    const bare = (text) => text.replace(/\s/g, "");
    return bare(this.#attempts.at(-1)?.text ?? "").includes(bare(answer));
  }

  get handlers() {
    return {
      state: (event) => this.#keepFirst(event.attempts),
      attempt: (event) => {
        this.#reported = Math.max(this.#reported, event.attempt + 1);
        this.#attempt(event).describe(this.#outlined[event.attempt] ?? event);
      },
      text: (event) => this.#attempt(event).addText(event),
      warning: (event) => this.#attempt(event).warn(event),
      tool_start: (event) => this.#attempt(event).callTool(event),
      tool_end: (event) => this.#attempt(event).endTool(event),
    };
  }

  /** The service removes an attempt that never reached the agent. */
  #keepFirst(count) {
    if (count < this.#reported) this.#attempts.splice(count).forEach((each) => each.node.remove());
    this.#reported = count;
  }

  #step(index) {
    while (this.#steps.length <= index) {
      const [title, decisions, outcome] = [h("div.title"), h("div"), section()];
      const node = this.node.appendChild(h("li", title, decisions, outcome));
      this.#steps.push({ title, decisions, outcome, node });
    }
    return this.#steps[index];
  }

  #attempt({ attempt: index, step = 0 }) {
    if (!this.#attempts[index]) {
      this.#attempts[index] = new AttemptView(this.open, this.#step(step).hidesText);
      (this.#step(step).items ?? this.#step(step).outcome).before(this.#attempts[index].node);
    }
    return this.#attempts[index];
  }
}
