{{- $fullname := include "autonomous-agents.fullname" . }}
{{- $labels := include "autonomous-agents.labels" . | fromYaml }}
{{- $settings := include "autonomous-agents.settings" . | fromYaml }}
{{- $secrets := list .Values.existingSecret .Values.llmSecret }}
{{- if .Values.externalSecrets.enabled }}
{{- $secrets = append $secrets (printf "%s-secret" $fullname) }}
{{- end }}

{{- $volumes := list }}
{{- $mounts := list }}
{{- range $part, $secret := dict "ca" .Values.temporal.tls.caSecret "client" .Values.temporal.tls.clientCertSecret }}
{{- if $secret }}
{{- $volume := printf "temporal-%s" $part }}
{{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" $secret)) }}
{{- $mounts = append $mounts (dict "name" $volume "mountPath" (printf "/etc/temporal/%s" $part) "readOnly" true) }}
{{- end }}
{{- end }}
{{- if .Values.agents }}
{{- $volumes = append $volumes (dict "name" "named-agents" "configMap" (dict "name" (printf "%s-named" $fullname))) }}
{{- $mounts = append $mounts (dict "name" "named-agents" "mountPath" "/etc/autonomous-agents" "readOnly" true) }}
{{- end }}

{{- range $role, $component := include "autonomous-agents.components" . | fromYaml }}
{{- $values := $component.values }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $component.name }}
  labels:
    {{- merge dict $component.selector $labels | toYaml | nindent 4 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ int $values.replicaCount }}
  {{- end }}
  revisionHistoryLimit: {{ int $values.revisionHistoryLimit }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- toYaml $component.selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge dict $component.selector $labels ($values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ list $settings $.Values.agents $.Values.toolServers | toJson | sha256sum | quote }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "autonomous-agents.serviceAccountName" $ }}
      {{- /* A Service named `public` or `metrics` would otherwise set PUBLIC_PORT or METRICS_PORT to a URL. */}}
      enableServiceLinks: false
      {{- if eq $role "worker" }}
      terminationGracePeriodSeconds: {{ $settings.WORKER_DRAIN_SECONDS | ceil | add 30 }}
      {{- else }}
      {{- /* It exits at once, unless it holds deliveries that MongoDB has yet to take. */}}
      terminationGracePeriodSeconds: 360
      {{- end }}
      {{- with $values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with concat ($values.volumes | default list) $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ $role }}
          image: {{ include "autonomous-agents.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [autonomous, {{ $role }}]
          envFrom:
            - configMapRef:
                name: {{ $fullname }}-config
            {{- range compact $secrets }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          {{- /* The rest of the chart depends on these, so they are set where no Secret can override them. */}}
          env:
            - {name: HOST, value: 0.0.0.0}
            {{- if eq $role "api" }}
            - {name: PORT, value: "{{ $.Values.service.port }}"}
            - {name: PUBLIC_PORT, value: "{{ $.Values.service.publicPort }}"}
            - {name: API_METRICS_PORT, value: "{{ $.Values.metrics.apiPort }}"}
            {{- else }}
            - {name: METRICS_PORT, value: "{{ $values.metricsPort }}"}
            - {name: WORKER_DRAIN_SECONDS, value: {{ quote $settings.WORKER_DRAIN_SECONDS }}}
            {{- end }}
            {{- include "autonomous-agents.secretEnv" $ | indent 12 }}
          {{- if eq $role "api" }}
          ports:
            - {name: http, containerPort: {{ $.Values.service.port }}}
            - {name: public, containerPort: {{ $.Values.service.publicPort }}}
            - {name: metrics, containerPort: {{ $.Values.metrics.apiPort }}}
          {{- /* Requests keep arriving until every proxy has heard that the pod is going, and GitHub never retries. */}}
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          {{- else }}
          ports:
            - {name: metrics, containerPort: {{ $values.metricsPort }}}
          {{- end }}
          {{- range $key := list "startupProbe" "livenessProbe" "readinessProbe" "resources" "securityContext" }}
          {{- with get $values $key }}
          {{- dict $key . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          {{- with concat ($values.volumeMounts | default list) $mounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}
