// Times, durations and names as people read them.
import { h } from "./dom.js";
import { every } from "./live.js";

const UNITS = { day: 86_400, hour: 3600, minute: 60, second: 1 };
const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const exact = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" }); // slow to make, so made once

export const sentenceCase = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const allOf = (items) => new Intl.ListFormat("en-GB").format(items);
export const anyOf = (items) => new Intl.ListFormat("en-GB", { type: "disjunction" }).format(items);
export const exactTime = (at) => (Number.isNaN(+new Date(at)) ? "Not known" : exact.format(new Date(at)));

function fromNow(at) {
  const seconds = (new Date(at) - Date.now()) / 1000;
  const [unit, size] = Object.entries(UNITS).find(([, each]) => Math.abs(seconds) >= each) ?? [];
  return unit && Math.abs(seconds) >= 5 ? relative.format(Math.round(seconds / size), unit) : "now";
}

export const when = (at) => (at ? h("time", { dateTime: at, title: exactTime(at) }, fromNow(at)) : "–");

every(5000, () => document.querySelectorAll("time").forEach((each) => (each.textContent = fromNow(each.dateTime))));

export function duration(seconds) {
  if (seconds === null || seconds === undefined) return "–";
  if (seconds < 1) return `${Math.ceil(seconds * 1000)}ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${Math.floor(seconds % 60)}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** The error of a run in review ends in advice to resume it, which no longer holds once someone has decided. */
export const withoutAdvice = (error) => error?.replace(/(: check|\. Check), then resume [^.]*\.$/, ".");
