"""A rejected event keeps its scope and run wherever they can be made out."""

import pytest

from keystate.collector.events.parse import rejection

HUGE = b'"' + b"x" * 600_000 + b'"'


@pytest.mark.parametrize(
    ("raw", "names"),
    [
        (b'{"scope": "shop", "run": "a", "value": oops}', ("shop", "a")),
        (b'{"scope":"shop","run_id":"a\\u00e9","value":"cut sh', ("shop", "aé")),
        (b'{"output": ' + HUGE + b', "run": "a", "scope": "shop"}', ("shop", "a")),
        (b'{"input": {"run": "b"}, "note": "\\"scope\\": \\"vault\\"", "scope": "shop",', ("shop", None)),
        (b'{"scope": "shop", "run": "a"}{"scope": "vault", "run": "b"}', (None, None)),
        (b'{"scope": 5 "run", "a"', (None, None)),
        (b'{"scope": "sho', (None, None)),
        (b'{"scope": {"a": 1},', (None, None)),
    ],
    ids=range(8),
)
def test_the_names_of_a_broken_or_oversized_event(raw, names):
    entry = rejection(raw, "any reason")
    assert (entry.scope, entry.run) == names
