"""The cluster: services that meet in Kafka. Each is imported only when it is run."""
