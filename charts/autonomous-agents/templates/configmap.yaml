apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "autonomous-agents.fullname" . }}-config
  labels:
    {{- include "autonomous-agents.labels" . | nindent 4 }}
data:
  {{- include "autonomous-agents.settings" . | nindent 2 }}
