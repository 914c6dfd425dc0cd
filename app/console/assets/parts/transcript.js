// A run's steps and attempts, filled in from its events.
import { fill, h } from "../lib/dom.js";
import { duration, secondsTaken, sentenceCase } from "../lib/words.js";
import { markdown } from "./markdown.js";
import { badge, code, notice, tone } from "./widgets.js";

class Attempt {
  #summary = h("summary");
  #output = h("div.output");
  #error = h("div");
  #tools = new Map();
  #passage = null;

  constructor(open) {
    this.node = h("details.attempt", { open }, this.#summary, this.#output, this.#error);
  }

  describe(attempt) {
    const took = attempt.finished_at && h("span.muted", duration(secondsTaken(attempt)));
    fill(this.#summary, `Attempt ${attempt.number}`, badge(attempt.state), took);
    fill(this.#error, attempt.error && notice("error", attempt.error));
  }

  say({ text }) {
    this.#passage ??= this.#output.appendChild(markdown());
    this.#passage.add(text);
  }

  callTool({ id, name, arguments: given }) {
    const status = h("span.muted", "called");
    const node = h("details.tool", h("summary", h("code", name), status), given && code(given));
    this.#tools.set(id, { node, status });
    this.#output.append(node);
    this.#passage = null;
  }

  endTool(result) {
    if (!this.#tools.has(result.id)) this.callTool(result);
    const { node, status } = this.#tools.get(result.id);
    fill(status, result.failed ? badge("failed") : "done");
    if (result.output) node.append(code(result.output));
  }
}

export class Transcript {
  node = h("ol.timeline");
  #steps = [];
  #attempts = [];
  #announced = 0; // how many attempts the run has told of. A run of CAIPE's has output, but none.

  constructor({ open }) {
    this.open = open;
  }

  /** From the run's document, which also knows the steps that have not begun. */
  outline(run) {
    run.steps.forEach((step, index) => {
      const { node, title, decisions } = this.#step(index);
      const state = index < run.step ? "success" : index === run.step ? run.state : "ahead";
      const worker = step.wait_for ? `waits for ${step.wait_for.event_type}` : step.dynamic_agent_id;
      const decided = run.approvals.filter((each) => each.step === index && each.status !== "pending");
      node.className = tone(state);
      fill(title, h("h3", run.playbook ? step.name : "Ask the agent"), h("span.muted", worker));
      fill(decisions, decided.map(decision));
    });
  }

  get handlers() {
    return {
      state: (event) => this.#keepFirst(event.attempts),
      attempt: (event) => {
        this.#announced = Math.max(this.#announced, event.attempt + 1);
        this.#attempt(event).describe(event);
      },
      text: (event) => this.#attempt(event).say(event),
      tool_start: (event) => this.#attempt(event).callTool(event),
      tool_end: (event) => this.#attempt(event).endTool(event),
    };
  }

  /** An attempt that never reached the agent is taken back. */
  #keepFirst(count) {
    if (count < this.#announced) this.#attempts.splice(count).forEach((each) => each.node.remove());
    this.#announced = count;
  }

  #step(index) {
    while (this.#steps.length <= index) {
      const [title, decisions] = [h("div.title"), h("div")];
      this.#steps.push({ title, decisions, node: this.node.appendChild(h("li", title, decisions)) });
    }
    return this.#steps[index];
  }

  #attempt({ attempt: index, step = 0 }) {
    if (!this.#attempts[index]) this.#step(step).node.append((this.#attempts[index] = new Attempt(this.open)).node);
    return this.#attempts[index];
  }
}

const decision = ({ status, decided_by: by, comment }) =>
  h("p.muted", sentenceCase(status), by && ` by ${by}`, comment && `: ${comment}`);
