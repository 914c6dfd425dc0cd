{{- if .Values.externalSecrets.enabled }}
{{- $name := printf "%s-secret" (include "autonomous-agents.fullname" .) }}
apiVersion: external-secrets.io/{{ .Values.externalSecrets.apiVersion }}
kind: ExternalSecret
metadata:
  name: {{ $name }}
  labels:
    {{- include "autonomous-agents.labels" . | nindent 4 }}
spec:
  secretStoreRef:
    {{- toYaml .Values.externalSecrets.secretStoreRef | nindent 4 }}
  target:
    name: {{ $name }}
  data:
    {{- toYaml .Values.externalSecrets.data | nindent 4 }}
{{- end }}
