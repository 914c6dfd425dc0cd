// The guard against double clicks and second Enters, for every button and link.
// What is under the pointer or the focus just after a press may be something that nobody has read. So for a moment
// another press is ignored, unless the person has since moved the pointer, typed, or moved the focus.

const GUARD_MS = 1000;
const SAME_PLACE_PX = 16;

let last = null; // the last press as `{ at, x, y }`; a key press has no position

/** For when a slow action has only now changed the page. */
export function restartGuard() {
  if (last) last.at = performance.now();
}

/** For when a control has just appeared under the pointer. */
export function guardPosition({ x, y }) {
  last = { at: performance.now(), x, y };
}

function onClick(event) {
  if (last && event.timeStamp - last.at < GUARD_MS) {
    event.preventDefault();
    event.stopPropagation();
  } else if (event.target.closest("a, button:not([data-repeatable])")) {
    last = { at: event.timeStamp, ...(event.detail > 0 && { x: event.clientX, y: event.clientY }) };
  }
}

function onPointer({ clientX, clientY }) {
  if (last && !(Math.hypot(clientX - last.x, clientY - last.y) <= SAME_PLACE_PX)) last = null;
}

function onKey({ key, repeat }) {
  if (key !== "Enter" && key !== " ") last = null;
  else if (repeat) restartGuard();
}

// Not on the window, where browser automation stops a click that it is about to repeat. That one is no press.
document.addEventListener("click", onClick, true);
addEventListener("pointermove", onPointer, true);
addEventListener("pointerdown", onPointer, true);
addEventListener("keydown", onKey, true);
addEventListener("input", () => (last = null), true);
