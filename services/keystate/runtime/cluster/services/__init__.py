"""The five services. Each has a `service.run`, which is imported only when that service is run."""
