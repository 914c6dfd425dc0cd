// Changing a page without moving what is under the pointer or the focus.
import { guardPosition } from "./double-click.js";

export const CONTROLS = "a, button, input, select, textarea, summary";
const MAX_PRESS_MS = 1000;

let pointer = null;
let press = Promise.resolve();

function onPointerDown() {
  press = new Promise((resolve) => {
    addEventListener("click", () => setTimeout(resolve), { once: true, capture: true });
    setTimeout(resolve, MAX_PRESS_MS);
  });
}

addEventListener("pointerdown", onPointerDown, true);
addEventListener("pointermove", ({ clientX: x, clientY: y }) => (pointer = { x, y }), true);
document.documentElement.addEventListener("pointerleave", () => (pointer = null));

/** A control that is replaced between the button going down and coming up gets no click. */
export const pressEnded = () => press;

export const controlUnderPointer = () =>
  pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(CONTROLS);

/** A finger does not hover, so on a touch screen anything may be about to be pressed. */
export const inUse = (node) => node.matches(":hover, :focus-within") || matchMedia("(hover: none)").matches;

/** Identifies a control across redraws. The row's link tells apart like buttons in different rows. */
export function identity(control) {
  const name = control.ariaLabel ?? control.getAttribute("href") ?? control.textContent;
  return `${control.tagName} ${name} ${control.closest("tr, .card")?.querySelector("a")?.href}`;
}

function focusedInView() {
  const control = document.activeElement?.closest(CONTROLS);
  const box = control?.getBoundingClientRect();
  return box && box.bottom > 0 && box.top < innerHeight ? control : null;
}

/** Makes the change, and guards any control that it brings under the pointer. */
export function withClickGuard(change) {
  const pointedAt = () => controlUnderPointer() && identity(controlUnderPointer());
  const before = pointedAt();
  change();
  const after = pointedAt();
  if (after && after !== before) guardPosition(pointer);
}

/** Makes the change, and scrolls by as much as it moved the control in use. */
export function withoutLayoutShift(change) {
  const anchor = controlUnderPointer() ?? focusedInView();
  const [name, top] = anchor ? [identity(anchor), anchor.getBoundingClientRect().top] : [];
  withClickGuard(() => {
    change();
    if (!anchor) return;
    const redrawn = () => [...document.querySelectorAll(CONTROLS)].find((each) => identity(each) === name);
    const same = anchor.isConnected ? anchor : redrawn();
    if (same?.checkVisibility()) scrollBy(0, same.getBoundingClientRect().top - top);
  });
}
