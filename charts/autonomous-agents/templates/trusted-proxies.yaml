{{- /* Under another name, so that the ServiceMonitor does not take the UI's pods for ours. */}}
{{- $labels := include "autonomous-agents.labels" . | fromYaml }}
{{- $_ := set $labels "app.kubernetes.io/name" "trusted-proxies" }}
{{- range $name, $selector := (include "autonomous-agents.trustedProxies" . | fromYaml).services }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  # Headless, so that its name gives the pods' own addresses.
  clusterIP: None
  # A pod is then in DNS before its first request, and until its last.
  publishNotReadyAddresses: true
  selector:
    {{- toYaml $selector | nindent 4 }}
{{- end }}
