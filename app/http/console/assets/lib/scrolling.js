// Scrolling with output as it comes.
import { controlUnderPointer, withClickGuard } from "./layout-shift.js";

const NEAR_PX = 48;

/**
 * Keeps `target()` in view as `content` grows. Scrolling up, or using anything in the content, stops that. Scrolling
 * down to the target, or calling the returned function, starts it again.
 */
export function scrollWith(content, target, { signal, following }) {
  let lastY = 0;

  function onScroll() {
    const reached = target().getBoundingClientRect().bottom <= innerHeight + NEAR_PX;
    if (scrollY < lastY) following &&= scrollY + innerHeight >= document.documentElement.scrollHeight - 1;
    else following ||= reached;
    lastY = scrollY;
  }
  const growth = new ResizeObserver(() => {
    if (!following || content.contains(controlUnderPointer() ?? null)) return;
    withClickGuard(() => target().scrollIntoView({ block: "nearest" }));
  });

  growth.observe(content);
  signal.addEventListener("abort", () => growth.disconnect());
  addEventListener("scroll", onScroll, { signal });
  for (const use of ["pointerdown", "focusin"]) content.addEventListener(use, () => (following = false));
  return () => (following = true);
}
