{{- define "autonomous-agents.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "autonomous-agents.fullname" -}}
{{- $name := include "autonomous-agents.name" . -}}
{{- $derived := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{ .Values.fullnameOverride | default $derived | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "autonomous-agents.serviceAccountName" -}}
{{- $derived := .Values.serviceAccount.create | ternary (include "autonomous-agents.fullname" .) "default" -}}
{{ .Values.serviceAccount.name | default $derived }}
{{- end }}

{{- define "autonomous-agents.image" -}}
{{- $globalTag := dig "image" "tag" "" (.Values.global | default dict) -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default $globalTag | default .Chart.AppVersion }}
{{- end }}

{{- define "autonomous-agents.releaseLabels" -}}
app.kubernetes.io/name: {{ include "autonomous-agents.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "autonomous-agents.labels" -}}
{{ include "autonomous-agents.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/*
The two components, `api` and `worker`. Each has its objects' name, its selector and its values.

Neither takes the name of the Deployment in CAIPE's chart. That one's selector cannot be changed, and rolling it over
would run its scheduler beside ours; under new names, an upgrade deletes it.
*/}}
{{- define "autonomous-agents.components" -}}
{{- $own := list "replicaCount" "autoscaling" "podDisruptionBudget" "startupProbe" "livenessProbe" "readinessProbe" -}}
{{- $api := omit .Values "worker" "global" "config" -}}
{{- $worker := deepCopy $api -}}
{{- range $own }}{{ $_ := unset $worker . }}{{ end -}}
{{- range $key, $value := .Values.worker }}{{ $_ := set $worker $key $value }}{{ end -}}
{{- $stem := include "autonomous-agents.fullname" . | trunc 56 | trimSuffix "-" -}}
{{- range $role, $values := dict "api" $api "worker" $worker }}
{{ $role }}:
  name: {{ $stem }}-{{ $role }}
  selector:
    {{- include "autonomous-agents.releaseLabels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
  values: {{ toJson $values }}
{{- end }}
{{- end }}
