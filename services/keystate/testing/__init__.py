"""The SDK on an in-process engine, for tests of agents."""
