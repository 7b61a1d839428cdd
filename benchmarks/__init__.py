"""keystate beside its alternatives: `python -m benchmarks [NAME]...`. docs/reference/performance.md has the method."""
