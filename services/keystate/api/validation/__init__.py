"""The checks on gate events that need code or other runs, which the engine cannot have.

They run before an event is logged, and their verdicts are logged with it. So replay needs none of them.
"""
