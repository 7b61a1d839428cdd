{{- define "keystate.name" -}}
{{- $name := contains "keystate" .Release.Name | ternary .Release.Name (printf "%s-keystate" .Release.Name) -}}
{{- $name | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes the release's name and a service's. */}}
{{- define "keystate.selector" -}}
app.kubernetes.io/name: keystate
app.kubernetes.io/instance: {{ first . | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "keystate.labels" -}}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}
