// Signing in, by a link from the command line or at the OIDC issuer.
import { own, SESSION_KEY } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, notice } from "../parts/widgets.js";

export const brand = () => h("div.brand", h("img", { src: "/console/assets/logo.svg", alt: "" }), "Autonomous Agents");

/** Trades what the address holds for a session, having first taken it out of the address. */
async function redeem() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket) {
    history.replaceState(null, "", location.pathname);
    return own.ask("/sign-in/link", { ticket });
  }
  if (location.pathname !== "/console/callback") return null;
  const { code, state } = Object.fromEntries(new URLSearchParams(location.search));
  const destination = sessionStorage.getItem(`sign-in ${state}`);
  history.replaceState(null, "", destination ?? "/console/");
  if (!destination) throw new Error("This sign-in was not begun in this tab. Try again.");
  if (!code) throw new Error("The issuer did not sign you in.");
  return own.ask("/sign-in/callback", { code, state });
}

export async function resumeSession() {
  addEventListener("hashchange", () => location.reload()); // the link, pasted into a tab that is already here
  let problem;
  try {
    const signedIn = await redeem();
    if (signedIn) localStorage.setItem(SESSION_KEY, signedIn.key);
  } catch (error) {
    problem = error.message;
  }
  return { ...(await own.get("/session")), problem };
}

async function leaveForIssuer() {
  const { url, state } = await own.ask("/sign-in/oidc");
  sessionStorage.setItem(`sign-in ${state}`, location.pathname + location.search);
  location.assign(url);
}

export async function signOut() {
  await own.delete("/session");
  localStorage.removeItem(SESSION_KEY);
  location.assign("/console/");
}

export function signInPage(method, problem) {
  const ways = {
    oidc: [h("p.muted", "Use your organisation's account."), button("Sign in", leaveForIssuer, "primary")],
    link: h("p.muted", "Open the link that ", h("code", "autonomous console-link"), " prints in your terminal."),
  };
  const trouble = problem && notice("error", { role: "alert" }, problem);
  return h("main.entrance", h("div.card.padded.stack", brand(), h("h1", "Sign in"), trouble, ways[method]));
}
