// How to set up each sender, and a delivery like one of its own. The service says which providers exist.

const GUIDES = {
  github: {
    label: "GitHub",
    steps: [
      "In the repository or organisation, open Settings, Webhooks, Add webhook.",
      "Paste the URL as the payload URL, and the secret as the secret.",
      "Choose the events. GitHub's ping starts no run.",
    ],
    sample: {
      headers: { "X-GitHub-Event": "pull_request" },
      body: { action: "opened", pull_request: { number: 7, title: "Fix the retry loop", draft: false } },
    },
  },
  jira: {
    label: "Jira",
    steps: ["As an administrator, open System, WebHooks, and create one.", "Paste the URL and the secret."],
    sample: { body: { webhookEvent: "jira:issue_created", issue: { key: "OPS-7" } } },
  },
  slack: {
    label: "Slack",
    steps: [
      "Copy the app's signing secret from Basic Information, and save it here first.",
      "Under Event Subscriptions, paste the URL and subscribe to the events.",
    ],
    sample: { body: { type: "event_callback", event: { type: "app_mention", text: "What changed today?" } } },
  },
  pagerduty: {
    label: "PagerDuty",
    steps: [
      "Under Integrations, Generic Webhooks (v3), add a subscription with the URL.",
      "Save the secret that PagerDuty then shows here, at once: it drops the events that are refused.",
    ],
    sample: { body: { event: { event_type: "incident.triggered" } } },
  },
  gitlab: {
    label: "GitLab",
    steps: ["In the project, open Settings, Webhooks.", "Paste the URL, and the secret as the secret token."],
    sample: { headers: { "X-Gitlab-Event": "Push Hook" }, body: { object_kind: "push" } },
  },
  alertmanager: {
    label: "Alertmanager",
    steps: ["Add a receiver with the URL in webhook_configs.", "Give the secret as http_config.authorization."],
    sample: { body: { status: "firing", alerts: [{ labels: { alertname: "DiskFull" } }] } },
  },
  grafana: {
    label: "Grafana",
    steps: [
      "Add a contact point of type Webhook with the URL.",
      "Under HMAC Signature, paste the secret, and set the timestamp header to X-Grafana-Alerting-Timestamp.",
    ],
    sample: { body: { status: "firing", title: "Disk full" } },
  },
  generic_hmac: {
    label: "Your own sender",
    steps: ["POST to the URL, with X-Webhook-Signature-256: sha256= and the body's HMAC-SHA256 in hex."],
  },
  standard: { label: "Standard Webhooks" },
  agentfleet: { label: "Agentfleet", path: "/api/webhooks" },
  acornops: { label: "AcornOps" },
};

export const guideFor = (provider) => ({
  label: provider,
  path: "/api/v1/hooks",
  steps: ["Give the sender the URL and the secret."],
  sample: { body: { message: "Hello" } },
  ...GUIDES[provider],
});
