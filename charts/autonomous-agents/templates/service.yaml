{{- $trusting := eq (include "autonomous-agents.settings" . | fromYaml).AUTH_MODE "proxy" }}
{{- if and $trusting (ne .Values.service.type "ClusterIP") (not .Values.networkPolicy.enabled) }}
{{- fail "With AUTH_MODE=proxy, this service.type lets outsiders act as any user. Use ClusterIP, or enable networkPolicy." }}
{{- end }}
{{- if eq (int .Values.service.port) (int .Values.service.publicPort) }}
{{- fail "service.publicPort must differ from service.port." }}
{{- end }}
{{- if has (int .Values.metrics.apiPort) (list (int .Values.service.port) (int .Values.service.publicPort)) }}
{{- fail "metrics.apiPort must differ from service.port and service.publicPort." }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "autonomous-agents.fullname" . }}
  labels:
    {{- include "autonomous-agents.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- toYaml (include "autonomous-agents.components" . | fromYaml).api.selector | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
    - {name: public, port: {{ .Values.service.publicPort }}, targetPort: public}
