image:
  # No image is published: build the Dockerfile, push it to your own registry, and give its full name here.
  repository: localhost/keystate
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Variables for every service. `keystate service --help` lists them: --kafka-ca is KEYSTATE_KAFKA_CA.
env:
  KEYSTATE_KAFKA: kafka:9092
  KEYSTATE_ETCD: etcd:2379
  # KEYSTATE_PUBLIC_URL: https://keystate.example.com
  # KEYSTATE_INFLUX_URL: http://influxdb:8086

# Secret variables, such as KEYSTATE_KAFKA_PASSWORD, KEYSTATE_ETCD_PASSWORD, KEYSTATE_INFLUX_TOKEN and KEYSTATE_WEBHOOK.
# The chart puts these in a Secret.
secretEnv: {}
# Or the names of your own Secrets, whose keys are variables.
existingSecrets: []

# Secrets to mount, for certificates and keys. `kafka: kafka-client` shows the Secret kafka-client at /etc/keystate/kafka.
secretFiles: {}

# The text of a notification settings file, for the executor: --set-file notify=notify.yaml.
# Without this or KEYSTATE_WEBHOOK, nobody is paged.
notify: ""

# Each service can also have `env` and `podAnnotations` of its own.
# The resources are starting points, not measurements. An engine's memory grows with its live runs.
# There is no CPU limit, because keystate counts a throttled service as an outage.
services:
  api:
    replicas: 2
    resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 1Gi}}
  collector:
    replicas: 2
    resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 512Mi}}
  engine:
    replicas: 2
    resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 2Gi}}
  executor:
    replicas: 2
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 512Mi}}
  recorder:
    replicas: 2
    resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 512Mi}}

# The Service in front of the API and the console. With KEYSTATE_GRPC_PORT, it has that port too.
apiService:
  type: ClusterIP
  port: 8470
  annotations: {}

# The volume in which each API keeps its view of the runs, such as an `ephemeral` one. By default, an emptyDir.
# A new pod rebuilds the view from Kafka.
apiVolume: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
