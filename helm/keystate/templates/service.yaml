{{- $selector := include "keystate.selector" (list .Release.Name "api") }}
{{- $env := mergeOverwrite dict .Values.env (.Values.services.api.env | default dict) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "keystate.name" . }}
  labels:
    {{- $selector | nindent 4 }}
    {{- include "keystate.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.apiService.annotations }}
spec:
  type: {{ .Values.apiService.type }}
  selector:
    {{- $selector | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.apiService.port }}, targetPort: http}
    {{- with $env.KEYSTATE_GRPC_PORT }}
    - {name: grpc, port: {{ int . }}, targetPort: grpc}
    {{- end }}
