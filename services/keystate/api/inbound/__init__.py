"""How events come in: each transport and format leads to `intake`."""
