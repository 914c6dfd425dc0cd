// A chart of stacked bars.
import { h } from "../lib/dom.js";

/**
 * Each bucket is `{ label, items }`. `parts` gives its items' `[class, amount]` pairs from the bottom up, and `describe`
 * gives the same as text. `step` gives the round amount of which the scale is a multiple.
 */
export function plot({ title, legend, parts, describe, scale, step }, buckets, ticks) {
  const stacks = buckets.map(({ items }) => parts(items).filter(([, amount]) => amount > 0));
  const tallest = Math.max(...stacks.map((stack) => stack.reduce((sum, [, amount]) => sum + amount, 0))) || 1;
  const top = 2 * step(tallest) * Math.ceil(tallest / 2 / step(tallest)); // so that the middle line is round too
  const bars = buckets.map(({ label, items }, index) =>
    h(
      "div.bar",
      { title: `${label}: ${describe(items)}` },
      stacks[index].map(([kind, amount]) => h(`i.${kind}`, { style: { height: `${(100 * amount) / top}%` } })),
    ),
  );
  const whole = describe(buckets.flatMap(({ items }) => items));
  return h(
    "figure.chart",
    h("figcaption", h("h3", title), ...Object.entries(legend).map(([kind, name]) => h(`span.key.${kind}`, name))),
    h(
      "div.scale",
      { ariaHidden: "true" },
      [top, top / 2].map((amount) => h("span", scale(amount))),
      h("span", "0"),
    ),
    h("div.bars", { role: "img", ariaLabel: `${title}: ${whole}` }, bars),
    h(
      "div.ticks",
      { ariaHidden: "true" },
      ticks.map((tick) => h("span", tick)),
    ),
  );
}
