"""Whether a new version of a scope breaks its agents."""
