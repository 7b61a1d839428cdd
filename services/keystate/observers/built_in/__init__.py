"""The observers that need no code: `judge` and `drift`."""
