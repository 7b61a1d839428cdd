"""Small scopes and patterns to keep in etcd."""

PATTERN = """\
states:
  shared:
    criteria: {{healthy: value >= {bound}}}
"""


def scope_text(bound=0.7, name="content", more=""):
    return f"version: 1\nscope: {name}\nstates:\n  quality:\n    criteria: {{healthy: value >= {bound}}}\n{more}"


def criterion(scope, state="quality"):
    return scope.states[state].healthy.text
