{{- $inherited := dig "vpa" dict (.Values.global | default dict) }}
{{- range $component := include "autonomous-agents.components" . | fromYaml }}
{{- $vpa := merge dict ($component.values.vpa | default dict) $inherited }}
{{- if $vpa.enabled }}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: {{ $component.name }}
  labels:
    {{- include "autonomous-agents.labels" $ | nindent 4 }}
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ $component.name }}
  updatePolicy:
    updateMode: {{ $vpa.updateMode | default "InPlaceOrRecreate" | quote }}
  resourcePolicy:
    containerPolicies:
      - containerName: "*"
        {{- with pick $vpa "controlledResources" "controlledValues" "minAllowed" "maxAllowed" }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
