// Signing in, by a link from the command line or at the OIDC issuer.
import { CONSOLE, own, SESSION_KEY } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keepTypingOf } from "../parts/unsaved.js";
import { button, notice } from "../parts/widgets.js";

// Only the browser knows the path prefix that a proxy strips. The server needs it for cookies and the way back.
const PREFIX = new URLSearchParams({ prefix: CONSOLE.replace(/\/console$/, "") });

export const brand = () => h("div.brand", h("img", { src: `${CONSOLE}/assets/logo.svg`, alt: "" }), "Autonomous Agents");

/** Trades what the address holds for a session, having first taken it out of the address. */
async function redeem() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket) {
    history.replaceState(null, "", location.pathname);
    return own.ask(`/sign-in/link?${PREFIX}`, { ticket });
  }
  if (location.pathname !== `${CONSOLE}/callback`) return null;
  const { code, state, error, error_description: description } = Object.fromEntries(new URLSearchParams(location.search));
  const destination = sessionStorage.getItem(`sign-in ${state}`);
  history.replaceState(null, "", destination ?? `${CONSOLE}/`);
  if (!destination) throw new Error("This sign-in was not begun in this tab. Try again.");
  if (!code) throw new Error(`The issuer did not sign you in: ${description ?? error ?? "it gave no reason"}`);
  return own.ask(`/sign-in/callback?${PREFIX}`, { code, state });
}

export async function resumeSession() {
  addEventListener("hashchange", () => location.reload()); // the link, pasted into a tab that is already here
  // Another tab has signed in or out, so this one may be showing someone else's work.
  addEventListener("storage", ({ key }) => key === SESSION_KEY && location.reload());
  let problem;
  try {
    const signedIn = await redeem();
    if (signedIn) localStorage.setItem(SESSION_KEY, signedIn.key);
  } catch (error) {
    problem = error.message;
  }
  const session = await own.get("/session");
  if (session.user) keepTypingOf(session.user.email); // with no user, the text waits for whoever typed it
  return { ...session, problem };
}

async function leaveForIssuer() {
  const { url, state } = await own.ask(`/sign-in/oidc?${PREFIX}`);
  sessionStorage.setItem(`sign-in ${state}`, location.pathname + location.search);
  location.assign(url);
}

export async function signOut() {
  await own.delete(`/session?${PREFIX}`);
  keepTypingOf(null);
  localStorage.removeItem(SESSION_KEY);
  location.assign(`${CONSOLE}/`);
}

export function signInPage(method, problem) {
  const ways = {
    oidc: [h("p.muted", "Use your organisation's account."), button("Sign in", leaveForIssuer, "primary")],
    link: h("p.muted", "Open the link that ", h("code", "autonomous console-link"), " prints in your terminal."),
  };
  const trouble = problem && notice("error", { role: "alert" }, problem);
  return h("main.entrance", h("div.card.padded.stack", brand(), h("h1", "Sign in"), trouble, ways[method]));
}
