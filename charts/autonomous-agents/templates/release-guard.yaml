{{- /* An upgrade deletes whatever its release held and its chart lacks. As a subchart, the umbrella keeps those. */}}
{{- if and .Chart.IsRoot .Release.IsUpgrade }}
{{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
{{- $inRelease := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) $.Release.Name }}
{{- $chart := dig "metadata" "labels" "helm.sh/chart" "" . }}
{{- $name := dig "metadata" "labels" "app.kubernetes.io/name" "" . }}
{{- $ours := or (hasPrefix (printf "%s-" $.Chart.Name) $chart) (eq $name (include "autonomous-agents.name" $)) }}
{{- if and $inRelease (not $ours) }}
{{- $danger := printf "The release %s holds the Deployment %s of another chart" $.Release.Name .metadata.name }}
{{- fail (printf "%s, which this upgrade would delete. Give this chart a release name of its own." $danger) }}
{{- end }}
{{- end }}
{{- end }}
