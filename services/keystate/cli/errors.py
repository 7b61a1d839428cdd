"""How a command gives up."""


class CannotRun(Exception):
    """The user can fix this. The text says where, what and how; it is shown without a traceback, with exit code 2."""
