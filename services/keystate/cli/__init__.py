"""The `keystate` command."""
