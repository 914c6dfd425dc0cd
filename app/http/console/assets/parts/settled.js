// A card that asked for something stays where it is, at its size, and says what became of it.
import { spelledOut } from "../lib/deceptive.js";
import { fill, h } from "../lib/dom.js";
import { tone } from "./widgets.js";

export const isSettled = (card) => card.classList.contains("settled");

/** The words take the place of the card's buttons. Whatever was typed stays, to be read or copied. */
export function settle(card, state, words) {
  if (isSettled(card)) return;
  const actions = card.querySelector(".actions.end");
  const hadFocus = actions.contains(document.activeElement);
  const outcome = spelledOut(h(`p.outcome.${tone(state)}`, { role: "status", tabIndex: -1, title: words }, words));
  card.style.minHeight = `${card.getBoundingClientRect().height}px`;
  card.classList.add("settled");
  fill(actions, outcome);
  for (const each of card.querySelectorAll("input, textarea")) each.readOnly = true;
  for (const each of card.querySelectorAll("select, button, [type=checkbox]")) each.disabled = true;
  if (hadFocus) outcome.focus({ preventScroll: true });
}
