# The whole cluster on one machine, to try it: docker compose up --build
# Nothing here asks for a sign-in, so every port is published on loopback only. docs/guides/deploy.md says what production needs.
name: keystate

x-influx: &influx
  KEYSTATE_INFLUX_URL: http://influxdb:8086
  KEYSTATE_INFLUX_BUCKET: keystate
  KEYSTATE_INFLUX_TOKEN: &influx-token ${KEYSTATE_INFLUX_TOKEN:-keystate-local-token}

x-settings: &settings
  <<: *influx
  KEYSTATE_KAFKA: kafka:19092
  KEYSTATE_ETCD: etcd:2379
  KEYSTATE_HOST: 0.0.0.0
  KEYSTATE_PORT: "8470"
  KEYSTATE_PUBLIC_URL: &public-url http://127.0.0.1:8470

x-checked: &checked
  interval: 5s
  timeout: 15s
  retries: 12
  start_period: 60s

x-service: &service
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  environment: *settings
  depends_on:
    kafka: {condition: service_healthy}
    etcd: {condition: service_healthy}
  healthcheck:
    <<: *checked
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/readyz', timeout=5)"]

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: AAAAAAAAAAAAAAAAAAAAkQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: "1"
    healthcheck:
      <<: *checked
      interval: 15s
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  etcd:
    image: gcr.io/etcd-development/etcd:v3.6.15
    restart: unless-stopped
    ports: ["127.0.0.1:2379:2379"]
    volumes: ["etcd:/etcd-data"]
    command:
      - /usr/local/bin/etcd
      - --data-dir=/etcd-data
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --auto-compaction-retention=24h
    healthcheck:
      <<: *checked
      test: [CMD, /usr/local/bin/etcdctl, endpoint, health]

  influxdb:
    image: influxdb:2.7.12
    restart: unless-stopped
    ports: ["127.0.0.1:8086:8086"]
    volumes: ["influxdb:/var/lib/influxdb2", "influxdb-config:/etc/influxdb2"]
    environment:
      DOCKER_INFLUXDB_INIT_MODE: setup
      DOCKER_INFLUXDB_INIT_USERNAME: keystate
      DOCKER_INFLUXDB_INIT_PASSWORD: ${INFLUXDB_PASSWORD:-keystate-local}
      DOCKER_INFLUXDB_INIT_ORG: keystate
      DOCKER_INFLUXDB_INIT_BUCKET: keystate
      DOCKER_INFLUXDB_INIT_RETENTION: 90d
      DOCKER_INFLUXDB_INIT_ADMIN_TOKEN: *influx-token
      INFLUXD_REPORTING_DISABLED: "true"
    healthcheck:
      <<: *checked
      test: [CMD, influx, ping]

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards/keystate:ro
    environment:
      <<: *influx
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/keystate/fleet.json
    depends_on:
      influxdb: {condition: service_healthy}
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

  collector:
    <<: *service
    command: [service, collector]

  engine:
    <<: *service
    command: [service, engine]

  executor:
    <<: *service
    command: [service, executor]

  recorder:
    <<: *service
    command: [service, recorder]

  api:
    <<: *service
    command: [service, api]
    ports: ["127.0.0.1:8470:8470"]
    environment:
      <<: *settings
      # Without tokens the API serves only loopback, which inside a container nobody else can reach.
      KEYSTATE_NO_SIGN_IN: "true"

  demo-rules:
    build: .
    entrypoint: [sh, -c]
    # A value that is already there stays, so that your edits outlive a restart.
    command:
      - >-
        keystate rules pull newsroom --to pulled ||
        { keystate demo --print-rules > newsroom.yaml && keystate rules push newsroom.yaml; }
    environment:
      KEYSTATE_ETCD: etcd:2379
      KEYSTATE_AUTHOR: docker-compose
    depends_on:
      etcd: {condition: service_healthy}

  outline-observer:
    build: .
    restart: unless-stopped
    command: [observe, keystate.cli.demo.observer, --url, "http://api:8470"]
    depends_on:
      demo-rules: {condition: service_completed_successfully}
      api: {condition: service_healthy}

  demo:
    build: .
    command: [demo, --url, "http://api:8470", --no-observer]
    environment:
      KEYSTATE_PUBLIC_URL: *public-url
    depends_on:
      outline-observer: {condition: service_started}
      demo-rules: {condition: service_completed_successfully}
      api: {condition: service_healthy}
      collector: {condition: service_healthy}
      engine: {condition: service_healthy}

volumes:
  kafka:
  etcd:
  influxdb:
  influxdb-config:
  grafana:
