// A JSON value, such as a run's output, as people read it.
import { revealControlCharacters } from "../lib/control-characters.js";
import { h } from "../lib/dom.js";

const nothing = (words) => h("span.muted", words);

function draw(value) {
  if (value === null) return nothing("nothing");
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return value ? h("span.verbatim", value) : nothing("empty");
  if (typeof value === "number" || JSON.isRawJSON?.(value)) return JSON.stringify(value);
  if (Object.keys(value).length === 0) return nothing("none");
  if (Array.isArray(value)) return h("ol.value", ...value.map((each) => h("li", draw(each))));
  return h("dl.value", ...Object.entries(value).map(([name, each]) => [h("dt", name), h("dd", draw(each))]));
}

export const valueView = (value) => revealControlCharacters(h("div", draw(value)));
