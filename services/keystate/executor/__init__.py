"""Delivers actions to channels, with retries."""
