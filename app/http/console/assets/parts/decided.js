// A decided card keeps its place and its size, and shows the decision.
import { revealControlCharacters } from "../lib/control-characters.js";
import { fill, h } from "../lib/dom.js";
import { tone } from "./widgets.js";

export const isDecided = (card) => card.classList.contains("decided");

/** The words take the place of the card's buttons. Whatever was typed stays, to be read or copied. */
export function markDecided(card, state, words) {
  if (isDecided(card)) return;
  const actions = card.querySelector(".actions.end");
  const hadFocus = actions.contains(document.activeElement);
  const outcome = h(`p.outcome.${tone(state)}`, { role: "status", tabIndex: -1, title: words }, words);
  card.style.minHeight = `${card.getBoundingClientRect().height}px`;
  card.classList.add("decided");
  fill(actions, revealControlCharacters(outcome));
  for (const each of card.querySelectorAll("input, textarea")) each.readOnly = true;
  for (const each of card.querySelectorAll("select, button, [type=checkbox]")) each.disabled = true;
  if (hadFocus) outcome.focus({ preventScroll: true });
}
