// Pages by path. A page is an async function of its context that returns what to show.
import { CONSOLE, ApiError } from "./api.js";
import { fill, h } from "./dom.js";
import { debounced } from "./live.js";

export const link = (to, ...children) => h("a", { href: CONSOLE + to }, children);
export const linkButton = (to, label, kind = "plain") => h(`a.button.${kind}`, { href: CONSOLE + to }, label);

/** Adds to `history.state`, which Back and a reload preserve. */
export const keep = (state) => history.replaceState({ ...history.state, ...state }, "");

export function go(to) {
  keep({ scrollY });
  history.pushState(null, "", CONSOLE + to);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Puts a filter in the address, so that Back and a reload keep it. */
export function remember(name, value) {
  const url = new URL(location);
  if (value) url.searchParams.set(name, value);
  else url.searchParams.delete(name);
  history.replaceState(history.state, "", url);
}

function find(routes, pathname) {
  for (const [pattern, page] of routes) {
    const found = pathname.slice(CONSOLE.length).match(`^${pattern.replace(/:(\w+)/g, "(?<$1>[^/]+)")}$`);
    const named = Object.entries(found?.groups ?? {}).map(([name, value]) => [name, decodeURIComponent(value)]);
    if (found) return [page, Object.fromEntries(named)];
  }
  throw new ApiError("There is no such page.", 404);
}

function markSection() {
  const section = (pathname) => pathname.slice(CONSOLE.length).split("/")[1];
  for (const each of document.querySelectorAll(".sidebar nav a")) {
    each.ariaCurrent = section(each.pathname) === section(location.pathname) ? "page" : null;
  }
}

export function startRouter(main, routes, shared, showFailure) {
  let leaving;

  async function show(event) {
    leaving?.abort();
    const { signal } = (leaving = new AbortController());
    const open = async () => {
      const [page, params] = find(routes, location.pathname);
      return page({ ...shared, ...params, query: new URLSearchParams(location.search), signal });
    };
    markSection();
    main.ariaBusy = "true";
    const content = await open().catch(showFailure);
    if (signal.aborted) return;
    fill(main, content).ariaBusy = null;
    document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · Autonomous Agents`;
    if (event) main.focus({ preventScroll: true });
    scrollTo(0, history.state?.scrollY ?? 0);
  }

  const keepScroll = () => main.ariaBusy || keep({ scrollY });
  history.scrollRestoration = "manual"; // the browser would scroll before the page has been drawn
  addEventListener("scroll", debounced(keepScroll, 100));
  addEventListener("popstate", show);
  addEventListener("click", (event) => {
    const target = event.target.closest(`a[href^="${CONSOLE}/"]`);
    if (!target || event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    go(target.getAttribute("href").slice(CONSOLE.length));
  });
  show();
}
