"""keystate beside its alternatives: `python -m benchmarks [NAME]...`. docs/performance.md has the method."""
