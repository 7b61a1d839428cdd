"""What agents import, by way of `keystate`. It needs only `messages`, and imports quickly."""
