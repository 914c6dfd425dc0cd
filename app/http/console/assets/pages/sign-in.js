// Signing in, by a link from the command line or at the OIDC issuer.
import { CONSOLE, consoleApi, SESSION_KEY } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { setTypingOwner } from "../parts/unsaved.js";
import { button, notice } from "../parts/widgets.js";

// Only the browser knows the path prefix that a proxy strips. The server needs it for cookies and the way back.
const PREFIX = new URLSearchParams({ prefix: CONSOLE.replace(/\/console$/, "") });

export const brand = () =>
  h("div.brand", h("img", { src: `${CONSOLE}/assets/logo.svg`, alt: "" }), "Autonomous Agents");

/** Exchanges the ticket or the code in the address for a session, after removing it from the address. */
async function redeem() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket) {
    history.replaceState(null, "", location.pathname);
    return consoleApi.query(`/sign-in/link?${PREFIX}`, { ticket });
  }
  if (location.pathname !== `${CONSOLE}/callback`) return null;
  const query = new URLSearchParams(location.search);
  const { code, state, error, error_description: description } = Object.fromEntries(query);
  const destination = sessionStorage.getItem(`sign-in ${state}`);
  history.replaceState(null, "", destination ?? `${CONSOLE}/`);
  if (!destination) throw new Error("This sign-in was not begun in this tab. Try again.");
  if (!code) throw new Error(`The issuer did not sign you in: ${description ?? error ?? "it gave no reason"}`);
  return consoleApi.query(`/sign-in/callback?${PREFIX}`, { code, state });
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
  const session = await consoleApi.get("/session");
  if (session.user) setTypingOwner(session.user.email); // an expired session leaves the typing in place
  return { ...session, problem };
}

async function leaveForIssuer() {
  const { url, state } = await consoleApi.query(`/sign-in/oidc?${PREFIX}`);
  sessionStorage.setItem(`sign-in ${state}`, location.pathname + location.search);
  location.assign(url);
}

export async function signOut() {
  await consoleApi.delete(`/session?${PREFIX}`);
  setTypingOwner(null);
  localStorage.removeItem(SESSION_KEY);
  location.assign(`${CONSOLE}/`);
}

export function signInPage(method, problem) {
  const ways = {
    oidc: [h("p.muted", "Use your organisation's account."), button("Sign in", leaveForIssuer, "primary")],
    link: h("p.muted", "Open the link that ", h("code", "autonomous console-link"), " prints in your terminal."),
  };
  const alert = problem && notice("error", { role: "alert" }, problem);
  return h("main.sign-in", h("div.card.padded.stack", brand(), h("h1", "Sign in"), alert, ways[method]));
}
