{{/*
networkPolicy.trustedPeers as TRUSTED_PROXIES, so that the API refuses other peers itself where the policy is not
enforced. Gives `entries` for the setting, and `services`: the selector of each headless Service that an entry names.
*/}}
{{- define "autonomous-agents.trustedProxies" -}}
{{- $entries := list -}}
{{- $services := dict -}}
{{- $stem := include "autonomous-agents.fullname" . | trunc 52 | trimSuffix "-" -}}
{{- if and (ne (toString .Values.config.AUTH_MODE) "oidc") (not .Values.config.TRUSTED_PROXIES) -}}
{{- range $index, $peer := .Values.networkPolicy.trustedPeers -}}
  {{- $pods := $peer.podSelector | default dict -}}
  {{- if and $peer.ipBlock (not $peer.ipBlock.except) -}}
    {{- $entries = append $entries $peer.ipBlock.cidr -}}
  {{- else if and $pods.matchLabels (not $pods.matchExpressions) (not (hasKey $peer "namespaceSelector")) -}}
    {{- $name := printf "%s-trusted-%d" $stem $index -}}
    {{- $_ := set $services $name $pods.matchLabels -}}
    {{- $entries = append $entries (printf "%s.%s.svc" $name $.Release.Namespace) -}}
  {{- else -}}
    {{- fail (printf "networkPolicy.trustedPeers[%d] is neither matchLabels for pods of this namespace nor a whole ipBlock, so the chart cannot find its addresses. Name all trusted peers in config.TRUSTED_PROXIES, by range or by headless Service." $index) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
{{ dict "entries" $entries "services" $services | toYaml }}
{{- end }}
