{{- $notify := empty .Values.notify | ternary dict (dict "notify.yaml" .Values.notify) }}
{{- range $suffix, $values := dict "env" .Values.secretEnv "notify" $notify }}
{{- if $values }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "keystate.name" $ }}-{{ $suffix }}
  labels:
    {{- include "keystate.labels" $ | nindent 4 }}
data:
  {{- range $key, $value := $values }}
  {{ quote $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
{{- end }}
