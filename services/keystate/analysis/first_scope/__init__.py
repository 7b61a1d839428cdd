"""Writes a first scope from a user's own history, for `keystate init --from`."""
