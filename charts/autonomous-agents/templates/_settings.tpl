{{/* The settings that hold no secret, as a map of strings: those derived from other values, then `config`. */}}
{{- define "autonomous-agents.settings" -}}
{{- $settings := include "autonomous-agents.derivedSettings" . | fromYaml -}}
{{- range $name, $value := .Values.config -}}
  {{- if kindIs "string" $value -}}
    {{- if $value }}{{ $_ := set $settings $name (tpl $value $) }}{{ end -}}
  {{- else if not (kindIs "invalid" $value) -}}
    {{- /* JSON keeps a large number out of exponent form. */ -}}
    {{- $_ := set $settings $name (toJson $value) -}}
  {{- end -}}
{{- end -}}
{{- $drain := coalesce $settings.WORKER_DRAIN_SECONDS $settings.ATTEMPT_TIMEOUT_SECONDS "3600" -}}
{{- $_ := set $settings "WORKER_DRAIN_SECONDS" $drain -}}
{{- with $settings.AUTOMATION_RUNTIME_MODE -}}
  {{- /* YAML reads a bare `on` or `off` as a boolean. */ -}}
  {{- $_ := set $settings "AUTOMATION_RUNTIME_MODE" (. | replace "true" "on" | replace "false" "off") -}}
{{- end -}}
{{ omit $settings "HOST" "PORT" "PUBLIC_PORT" "API_METRICS_PORT" "METRICS_PORT" | toYaml }}
{{- end }}

{{- define "autonomous-agents.derivedSettings" -}}
AUTH_MODE: proxy
{{- /* JSON, because an empty list must mean nobody, and a blank would mean the default. */}}
TRUSTED_PROXIES: {{ (include "autonomous-agents.trustedProxies" . | fromYaml).entries | toJson | quote }}
DYNAMIC_AGENTS_URL: http://{{ .Release.Name }}-dynamic-agents:8001
{{- if .Values.agents }}
AGENTS_FILE: /etc/autonomous-agents/agents.yaml
{{- end }}
{{- with .Values.enabledWebhookProviders }}
ENABLED_WEBHOOK_PROVIDERS: {{ toJson . | quote }}
{{- end }}

{{- with .Values.automation }}
AUTOMATION_RUNTIME_MODE: {{ toString .runtimeMode | quote }}
{{- with .canaryWorkspaceIds }}
AUTOMATION_CANARY_WORKSPACE_IDS: {{ toJson . | quote }}
{{- end }}
{{- end }}

{{- with .Values.temporal }}
TEMPORAL_ADDRESS: {{ .address | default (printf "%s-temporal-frontend:7233" $.Release.Name) | quote }}
TEMPORAL_NAMESPACE: {{ .namespace | quote }}
TEMPORAL_TASK_QUEUE: {{ .taskQueue | quote }}
{{- with .uiUrl }}
TEMPORAL_UI_URL: {{ quote . }}
{{- end }}
{{- if or .tls.enabled .tls.caSecret .tls.clientCertSecret .apiKeySecretRef.name }}
TEMPORAL_TLS: "true"
{{- end }}
{{- with .tls.serverName }}
TEMPORAL_TLS_SERVER_NAME: {{ quote . }}
{{- end }}
{{- if .tls.caSecret }}
TEMPORAL_TLS_SERVER_CA_CERT_PATH: /etc/temporal/ca/ca.crt
{{- end }}
{{- if .tls.clientCertSecret }}
TEMPORAL_TLS_CLIENT_CERT_PATH: /etc/temporal/client/tls.crt
TEMPORAL_TLS_CLIENT_KEY_PATH: /etc/temporal/client/tls.key
{{- end }}
{{- end }}

{{- with .Values.dynamicAgentsAuth }}
{{- if .enabled }}
{{- $keycloak := printf "http://%s-keycloak:8080/realms/caipe/protocol/openid-connect/token" $.Release.Name }}
DYNAMIC_AGENTS_OAUTH2_TOKEN_URL: {{ .tokenUrl | default $keycloak | quote }}
DYNAMIC_AGENTS_OAUTH2_CLIENT_ID: {{ .clientId | quote }}
DYNAMIC_AGENTS_OAUTH2_AUDIENCE: {{ .audience | quote }}
{{- with .scope }}
DYNAMIC_AGENTS_OAUTH2_SCOPE: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Entries of a container's `env` that come from single keys of Secrets. */}}
{{- define "autonomous-agents.secretEnv" -}}
{{- if .Values.dynamicAgentsAuth.enabled }}
{{- with .Values.dynamicAgentsAuth.clientSecretRef }}
- name: DYNAMIC_AGENTS_OAUTH2_CLIENT_SECRET
  valueFrom:
    secretKeyRef:
      name: {{ .name | default (printf "%s-keycloak-scheduler-runner" $.Release.Name) | quote }}
      key: {{ .key | quote }}
{{- end }}
{{- end }}
{{- with .Values.temporal.apiKeySecretRef }}
{{- if .name }}
- name: TEMPORAL_API_KEY
  valueFrom:
    secretKeyRef:
      name: {{ .name | quote }}
      key: {{ .key | quote }}
{{- end }}
{{- end }}
{{- end }}
