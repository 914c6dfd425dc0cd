{{- $fullname := include "autonomous-agents.fullname" . }}
{{- $labels := include "autonomous-agents.labels" . | fromYaml }}

{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
{{- /* Headless Services of their own, so that no service.type can publish the metrics. */}}
{{- range $role, $component := include "autonomous-agents.components" $ | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $component.name }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- toYaml $component.selector | nindent 4 }}
  ports:
    - {name: metrics, port: {{ eq $role "api" | ternary $.Values.metrics.apiPort $.Values.worker.metricsPort }}, targetPort: metrics}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $fullname }}
  labels:
    {{- merge dict $labels .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "autonomous-agents.releaseLabels" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $.Values.metrics.serviceMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $.Release.Namespace }}/{{ $fullname }}}
{{- end }}
{{- end }}

{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
{{- $job := printf "%s/%s" $.Release.Namespace $fullname }}
{{- $spec := $.Files.Get "files/alerts.yaml" | fromYaml }}
{{- /* Narrowed to this release, or another's workers would hide the loss of ours. */}}
{{- range $spec.groups }}
{{- range .rules }}
{{- $_ := set . "expr" (regexReplaceAll "autonomous_\\w+" .expr (printf "${0}{job=%q}" $job) | replace "}{" ", ") }}
{{- $_ := set .labels "job" $job }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $fullname }}
  labels:
    {{- merge dict $labels .labels | toYaml | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $fullname }}-dashboard
  labels:
    {{- merge dict $labels .labels | toYaml | nindent 4 }}
data:
  autonomous-agents.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
