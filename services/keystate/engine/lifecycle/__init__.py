"""How a run starts, waits, pauses, ends and starts again, alone or as the parent or child of another."""
