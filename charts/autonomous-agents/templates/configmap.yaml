apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "autonomous-agents.fullname" . }}-config
  labels:
    {{- include "autonomous-agents.labels" . | nindent 4 }}
data:
  {{- include "autonomous-agents.settings" . | nindent 2 }}
{{- with .Values.agents }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "autonomous-agents.fullname" $ }}-named
  labels:
    {{- include "autonomous-agents.labels" $ | nindent 4 }}
data:
  agents.yaml: {{ dict "agents" . "tool_servers" $.Values.toolServers | toYaml | quote }}
{{- end }}
