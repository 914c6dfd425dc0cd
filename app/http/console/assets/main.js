// Signs in, draws the frame, and shows the page that the address names.
import { api, consoleApi } from "./lib/api.js";
import { h, icon } from "./lib/dom.js";
import { every } from "./lib/live.js";
import { link, startRouter } from "./lib/router.js";
import { approvalPage } from "./pages/approval.js";
import { inboxPage, loadInbox } from "./pages/inbox.js";
import { overviewPage } from "./pages/overview.js";
import { playbookPage } from "./pages/playbook.js";
import { playbooksPage, templatesPage } from "./pages/playbooks.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { brand, resumeSession, signInPage, signOut } from "./pages/sign-in.js";
import { taskFormPage } from "./pages/task-form.js";
import { taskPage } from "./pages/task.js";
import { tasksPage } from "./pages/tasks.js";
import { usagePage } from "./pages/usage.js";
import { healthWarning } from "./parts/health.js";
import { button, external, failure } from "./parts/widgets.js";

const ROUTES = [
  ["/", overviewPage],
  ["/tasks", tasksPage],
  ["/tasks/new", taskFormPage],
  ["/tasks/:id/edit", taskFormPage],
  ["/tasks/:id", taskPage],
  ["/tasks/:id/:tab", taskPage],
  ["/runs", runsPage],
  ["/runs/:id", runPage],
  ["/inbox", inboxPage],
  ["/approvals/:id", approvalPage],
  ["/playbooks", playbooksPage],
  ["/playbooks/new", playbookPage],
  ["/playbooks/:id", playbookPage],
  ["/templates", templatesPage],
  ["/usage", usagePage],
];
const SECTIONS = ["Overview", "Tasks", "Runs", "Inbox", "Playbooks", "Templates", "Usage"];

function inboxCount() {
  const count = h("span.count", { hidden: true });
  const update = async () => {
    const { items, more } = await loadInbox();
    Object.assign(count, { hidden: !items.length, textContent: `${items.length}${more ? "+" : ""}` });
  };
  const quietly = () => update().catch(() => {}); // the page itself reports an outage
  quietly();
  every(15_000, quietly);
  api.changes.addEventListener("change", quietly);
  return count;
}

function sidebar(user, temporal) {
  const entry = (name) =>
    link(name === "Overview" ? "/" : `/${name.toLowerCase()}`, icon(name), name, name === "Inbox" && inboxCount());
  return h(
    "aside.sidebar",
    brand(),
    h("nav", { "aria-label": "Sections" }, SECTIONS.map(entry)),
    h(
      "footer",
      temporal && external(`${temporal}/workflows`, "Temporal"),
      h("span.who", { title: user.email }, user.email),
      button("Sign out", signOut, "quiet"),
    ),
  );
}

async function start() {
  const { user, method, problem } = await resumeSession();
  if (!user) return document.body.replaceChildren(signInPage(method, problem));
  const { providers, temporal_ui_url: ui, temporal_namespace: namespace } = await consoleApi.get("/installation");
  const temporal = ui && `${ui.replace(/\/$/, "")}/namespaces/${encodeURIComponent(namespace)}`;
  const main = h("main", { tabIndex: -1 });
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to content");
  const toasts = h("div#toasts", { role: "status" });
  document.body.replaceChildren(skip, sidebar(user, temporal), main, healthWarning(), toasts);
  startRouter(main, ROUTES, { user, providers, temporal }, failure);
}

start().catch((error) => document.body.replaceChildren(failure(error)));
