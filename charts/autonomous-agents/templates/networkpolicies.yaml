{{- if .Values.networkPolicy.enabled }}
{{- range $role, $component := include "autonomous-agents.components" . | fromYaml }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $component.name }}
  labels:
    {{- include "autonomous-agents.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml $component.selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- $api := eq $role "api" }}
    {{- if $api }}
    - ports:
        - port: {{ $.Values.service.publicPort }}
      {{- with $.Values.networkPolicy.publicPeers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    - ports:
        - port: {{ $api | ternary $.Values.metrics.apiPort $.Values.worker.metricsPort }}
      {{- with $.Values.networkPolicy.metricsPeers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- /* A rule without peers admits everybody, so with none trusted there must be no rule. */}}
    {{- if and $api $.Values.networkPolicy.trustedPeers }}
    - ports:
        - port: {{ $.Values.service.port }}
      from:
        {{- toYaml $.Values.networkPolicy.trustedPeers | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
