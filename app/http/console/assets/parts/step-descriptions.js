// A published step as people read it.
import { h } from "../lib/dom.js";
import { describeSchema } from "./output-schema.js";
import { describePatterns } from "./tool-patterns.js";
import { valueView } from "./value.js";

/** Who or what does the step. */
export const workerOf = ({ wait_for: wait, tool, dynamic_agent_id: agent }) =>
  wait ? `waits for ${wait.event_type}` : tool ? `calls ${tool}` : agent;

export const describeStep = (step) =>
  h(
    "div",
    h("div.title", h("h3", step.name), h("span.muted", workerOf(step))),
    step.for_each && h("p.muted", "For each item of ", h("code", step.for_each), `, ${step.max_parallel} at once`),
    step.when && h("p.muted", "Only if ", h("code", step.when)),
    step.approval && h("p.muted", "After an approval"),
    step.tools && h("p.muted", "Tools: ", describePatterns(step.tools)),
    step.prompt && h("p.verbatim", step.prompt),
    step.arguments && valueView(step.arguments),
    step.output_schema && [h("p.muted", "Output"), describeSchema(step.output_schema)],
  );
