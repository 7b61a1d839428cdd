"""The notification settings: routes, channels and their secrets."""
