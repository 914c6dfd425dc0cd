# The values of CAIPE's chart of the same name keep their meaning. See docs/how-to/deploying.md.

nameOverride: ""
fullnameOverride: ""

image:
  # Build the Dockerfile, push it, and name it here.
  repository: autonomous-agents
  # In quotes. Empty: global.image.tag, else the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# --- Settings ---

# Each key becomes an environment variable of the API and the workers, and wins over one that the chart derives from
# other values. Strings may use templates, such as {{ .Release.Name }}. The chart sets the host and the ports itself.
config:
  # `proxy` believes the identity headers of the CAIPE UI: see networkPolicy.trustedPeers. `oidc` checks bearer tokens.
  AUTH_MODE: proxy
  # Addresses, ranges or host names. Empty: derived from networkPolicy.trustedPeers.
  TRUSTED_PROXIES: ""
  # With OIDC_ISSUER, the API starts only once one of these says who may use the service.
  OIDC_ELIGIBLE_GROUPS: ""
  OIDC_ELIGIBLE_DOMAINS: ""
  OIDC_ELIGIBLE_EVERYONE: ""
  # Names and groups for machines' tokens: see docs/reference/identity.md. For example:
  #   OIDC_SERVICE_ACCOUNTS: {ci: {issuer: "https://id.example.com", claims: {azp: ci}, groups: [platform]}}
  MONGODB_DATABASE: caipe
  # Empty: http://<release>-dynamic-agents:8001
  DYNAMIC_AGENTS_URL: ""
  # How long a stopping worker lets its runs finish. Its pod's grace period is 30 s longer.
  # Empty: ATTEMPT_TIMEOUT_SECONDS, or 3600.
  WORKER_DRAIN_SECONDS: ""

# A2A agents and models by name, as under `agents` in AGENTS_FILE: see docs/reference/agents.md. A key goes in a Secret, and
# key_env names its variable. For example:
#   llama: {protocol: openai, url: "http://ollama:11434/v1", model: llama3.2, allow: everyone}
agents: {}
# The MCP servers whose tools those agents are granted, as under `tool_servers`: see docs/reference/tools.md. For example:
#   github: {url: "https://mcp.example.com/github", key_env: GITHUB_TOKEN}
toolServers: {}

# Empty: every built-in provider.
enabledWebhookProviders: []

automation:
  # off, shadow, canary or on
  runtimeMode: "on"
  # The owners whose runs are dispatched in canary mode.
  canaryWorkspaceIds: []

temporal:
  # Empty: <release>-temporal-frontend:7233
  address: ""
  namespace: default
  taskQueue: autonomous-agents
  uiUrl: ""
  # An API key turns TLS on.
  apiKeySecretRef:
    name: ""
    key: TEMPORAL_API_KEY
  tls:
    enabled: false
    serverName: ""
    # A Secret with ca.crt, for a private certificate authority. Turns TLS on.
    caSecret: ""
    # A Secret with tls.crt and tls.key, for mutual TLS. Turns TLS on.
    clientCertSecret: ""

# Token exchange, by which each run acts as its task's owner.
dynamicAgentsAuth:
  enabled: false
  # Empty: http://<release>-keycloak:8080/realms/caipe/protocol/openid-connect/token
  tokenUrl: ""
  clientId: caipe-scheduler-runner
  audience: caipe-platform
  scope: ""
  clientSecretRef:
    # Empty: <release>-keycloak-scheduler-runner
    name: ""
    key: KC_SCHEDULER_CLIENT_SECRET

# --- Secrets: each key becomes an environment variable, and one of them must hold MONGODB_URI ---

existingSecret: ""
llmSecret: ""
externalSecrets:
  enabled: false
  # v1beta1 for an External Secrets Operator older than 0.16.2.
  apiVersion: v1
  secretStoreRef:
    name: vault
    kind: ClusterSecretStore
  data: []

serviceAccount:
  create: true
  automount: true
  name: ""
  # For KMS through IRSA: eks.amazonaws.com/role-arn
  annotations: {}

# --- Network ---

service:
  type: ClusterIP
  # Serves everything, and in proxy mode believes identity headers.
  port: 8002
  # Never believes identity headers. Serves webhooks and, when an OIDC issuer is set, the API.
  publicPort: 8003

# Always leads to service.publicPort.
ingress:
  enabled: false
  className: nginx
  annotations: {}
  # A host without `paths` ([{path, pathType}]) gets the webhook paths: /api/v1/hooks and /api/webhooks.
  hosts:
    - host: autonomous-agents.local
  tls: []

networkPolicy:
  enabled: true
  # Who may reach service.port, and so in proxy mode act as any user. Empty: nobody. The API checks this too, even
  # where the policy is disabled or not enforced.
  trustedPeers:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: caipe-ui
  # Who may reach service.publicPort. Empty: anybody.
  publicPeers: []
  # Who may reach metrics.apiPort and worker.metricsPort. Empty: anybody.
  metricsPeers: []

# --- Monitoring: see docs/how-to/operations.md ---

metrics:
  # Where the API serves /metrics and nothing else.
  apiPort: 9090
  # Scrapes the API and the workers.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # The alerts of files/alerts.yaml, for the job that serviceMonitor names: <namespace>/<full name>.
  prometheusRule:
    enabled: false
    labels: {}
  # files/dashboard.json in a ConfigMap, for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# --- The API ---

replicaCount: 2
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilizationPercentage: 75
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
startupProbe:
  httpGet: {path: /health, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /health, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
# Patient: a MongoDB election fails it on every replica at once, and deliveries must still get in to be kept.
readinessProbe:
  httpGet: {path: /ready, port: http}
  periodSeconds: 5
  timeoutSeconds: 4
  failureThreshold: 24

# --- The workers ---

# Any key from the next section can be set here too, and then replaces that one for the workers.
worker:
  replicaCount: 2
  metricsPort: 9090
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 6
    targetCPUUtilizationPercentage: 75
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  startupProbe:
    httpGet: {path: /health, port: metrics}
    periodSeconds: 2
    timeoutSeconds: 2
    failureThreshold: 60
  # Patient, because a restart interrupts the worker's runs.
  livenessProbe:
    httpGet: {path: /health, port: metrics}
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6
  readinessProbe:
    httpGet: {path: /ready, port: metrics}
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 3

# --- Both ---

revisionHistoryLimit: 3
# Under a flood the API also holds up to 256 MiB of deliveries, so set no memory limit below 512Mi.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
podSecurityContext:
  runAsNonRoot: true
securityContext:
  runAsNonRoot: true
  runAsUser: 1001
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault
volumes:
  - name: tmp
    emptyDir: {}
volumeMounts:
  - name: tmp
    mountPath: /tmp
# Also takes updateMode, controlledResources, controlledValues, minAllowed and maxAllowed. global.vpa gives the
# defaults, and can enable it.
vpa:
  enabled: false
