"""Short ways to compile scopes and expressions in tests."""

from textwrap import dedent

from keystate.rules import check_scope, compile_scope
from keystate.rules.expressions.names import READING, Vocabulary
from keystate.rules.expressions.translate import compile_expression

HEAD = "version: 1\nscope: example\n"


def scope(body, **options):
    return compile_scope(HEAD + dedent(body).lstrip("\n"), **options)


def problems(body, **options):
    """Each as `line:column: message`, with lines counted from the start of the body."""
    checked = check_scope(HEAD + dedent(body).lstrip("\n"), **options)
    return [f"{p.line - 2}:{p.column}: {'warning: ' if p.warning else ''}{p.message}" for p in checked.problems]


def expression(text, states=()):
    """Gives the expression, and its faults as (offset, message)."""
    faults = []
    return compile_expression(text, Vocabulary(states), READING, lambda *fault: faults.append(fault)), faults


def evaluate(text, value=None, confidence=None):
    compiled, faults = expression(text)
    assert faults == []
    return compiled.evaluate(None, value, confidence)
