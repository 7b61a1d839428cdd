apiVersion: v2
name: keystate
description: The five services of a keystate cluster. Kafka, etcd and InfluxDB are not included.
type: application
version: 0.1.0
appVersion: 0.1.0
