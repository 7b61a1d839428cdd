"""Development scripts: they install and run the real servers that the tests and `make cluster-up` use."""
