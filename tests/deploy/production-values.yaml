image: {repository: registry.example.com/keystate, pullSecrets: [registry]}
env:
  KEYSTATE_KAFKA: kafka-1:9093,kafka-2:9093
  KEYSTATE_KAFKA_SASL: SCRAM-SHA-512
  KEYSTATE_KAFKA_USER: keystate
  KEYSTATE_KAFKA_TLS: true
  KEYSTATE_KAFKA_CA: /etc/keystate/kafka/ca.crt
  KEYSTATE_MAX_RUN_BYTES: 8000000
  KEYSTATE_PUBLIC_URL: https://keystate.example.com
secretEnv: {KEYSTATE_KAFKA_PASSWORD: "it's \"secret\": {{ 1 }}"}
existingSecrets: [pager]
secretFiles: {kafka: kafka-client, tls: api-certificate}
notify: |
  version: 1
services:
  api:
    env: {KEYSTATE_GRPC_PORT: 4317, KEYSTATE_TLS_CERT: /etc/keystate/tls/tls.crt, KEYSTATE_TLS_KEY: /etc/keystate/tls/tls.key}
    podAnnotations: {team: agents}
  engine: {replicas: 4}
apiVolume:
  ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}}}
