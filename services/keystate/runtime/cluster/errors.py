"""The ways in which a service's work can fail, by what must happen next."""


class Halt(Exception):
    """Going on could lose or misjudge something. The service stops; the text tells the operator what to do."""


class Fenced(Exception):
    """Another process may own the partition now. Only the group can say, so the member joins it again."""
