"""The benchmarks. Each module has a `run(plan)` that prints its figures."""
