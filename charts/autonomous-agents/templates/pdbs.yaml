{{- range $component := include "autonomous-agents.components" . | fromYaml }}
{{- if $component.values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $component.name }}
  labels:
    {{- include "autonomous-agents.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ $component.values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- toYaml $component.selector | nindent 6 }}
{{- end }}
{{- end }}
