"""The embedded server: one process, with its log, state, history and outbox in one SQLite file."""
