{{- range $name, $service := .Values.services }}
{{- $selector := include "keystate.selector" (list $.Release.Name $name) }}
{{- $notifies := and (eq $name "executor") $.Values.notify }}
{{- $env := mergeOverwrite (dict "KEYSTATE_HOST" "0.0.0.0" "KEYSTATE_PORT" 8470) $.Values.env ($service.env | default dict) }}
{{- if eq $name "api" }}{{ $_ := set $env "KEYSTATE_DATA" "/data" }}{{ end }}
{{- if $notifies }}{{ $_ := set $env "KEYSTATE_NOTIFY" "/etc/keystate-notify/notify.yaml" }}{{ end }}
{{- $scheme := empty $env.KEYSTATE_TLS_CERT | ternary "HTTP" "HTTPS" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "keystate.name" $ }}-{{ $name }}
  labels:
    {{- $selector | nindent 4 }}
    {{- include "keystate.labels" $ | nindent 4 }}
spec:
  replicas: {{ $service.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
      annotations:
        checksum/secrets: {{ list $.Values.secretEnv $notifies | toJson | sha256sum | quote }}
        {{- with mergeOverwrite dict $.Values.podAnnotations ($service.podAnnotations | default dict) }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # A Service named keystate would otherwise set KEYSTATE_PORT to tcp://…, which keystate reads as a setting.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      affinity: {{ toJson $.Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      containers:
        - name: {{ $name }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [service, {{ $name }}]
          env:
            {{- range $variable, $value := $env }}
            - name: {{ quote $variable }}
              {{- /* `quote` alone would write 1000000 as 1e+06. */}}
              value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
            {{- end }}
          {{- if or $.Values.secretEnv $.Values.existingSecrets }}
          envFrom:
            {{- if $.Values.secretEnv }}
            - secretRef: {name: {{ include "keystate.name" $ }}-env}
            {{- end }}
            {{- range $.Values.existingSecrets }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ int $env.KEYSTATE_PORT }}}
            {{- if and (eq $name "api") $env.KEYSTATE_GRPC_PORT }}
            - {name: grpc, containerPort: {{ int $env.KEYSTATE_GRPC_PORT }}}
            {{- end }}
          # /readyz also fails while Kafka is down, which no restart would cure.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $service.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if eq $name "api" }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- if $notifies }}
            - {name: notify, mountPath: /etc/keystate-notify, readOnly: true}
            {{- end }}
            {{- range $folder, $_ := $.Values.secretFiles }}
            - {name: secret-{{ $folder }}, mountPath: /etc/keystate/{{ $folder }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if eq $name "api" }}
        - {{ $.Values.apiVolume | default (dict "emptyDir" dict) | merge (dict "name" "data") | toJson }}
        {{- end }}
        {{- if $notifies }}
        - {name: notify, secret: {secretName: {{ include "keystate.name" $ }}-notify}}
        {{- end }}
        {{- range $folder, $secret := $.Values.secretFiles }}
        - {name: secret-{{ $folder }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "keystate.name" $ }}-{{ $name }}
  labels:
    {{- $selector | nindent 4 }}
    {{- include "keystate.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- end }}
