"""Fuzzes the scope reader, from bytes to warnings: python fuzz/scopes.py -max_total_time=60

Add each finding to tests/rules/test_files.py or test_compile.py.
"""

import re

import atheris
from harness import ROOT, fuzz

with atheris.instrument_imports(include=["keystate.rules"]):
    import keystate.rules.compile.compiler
    import keystate.rules.lint  # noqa: F401 - both are imported late, and must be instrumented now.
    from keystate.messages.encoding import decode_text
    from keystate.rules import check_scope
    from keystate.rules.compatibility.contract import diff_scopes

SEEDS = [
    b"",
    b"states:\n  a: &a {criteria: {healthy: value > 1}, window: 3, schema: {}}\n  b: {<<: *a, derive: a.value}",
    b"stages: {s: {budget: 1m}, t: {after: [s]}}\nscore: >-\n  min(s.slack,\n  t.score)",
    b'policies:\n- {id: p, when: "run.errors > 1", action: {type: retry}, attempts: [{command: A}], then: nothing}',
    b"edges: {e: {contract_version: 2, deprecated: {1: 2026-09-01}, schema: {items: {$ref: '#'}}, checks: [true]}}",
    b"effects: {f: {approval: {when: intent.a}, reconcile: {wait: 1}}}\nslo: {target: 0.9, hops: {a: {fixed: 1}}}",
    b"use: [loop_detection, {pattern: consensus, with: {voters: [a, b], name: v}}]",
]
EXAMPLES = [path.read_bytes() for path in sorted(ROOT.glob("rules/*.yaml")) if ".test." not in path.name]
CORPUS = [
    *(bytes([choice, start, 0]) for choice, seed in enumerate(SEEDS) for start in range(0, len(seed), 8)),
    *(b"\0\0\0" + re.sub(rb"(?m)^ *#.*\n", b"", example) for example in EXAMPLES),
]
KEYS = sorted(set(re.findall(r'"(\w+)": \{', (ROOT / "schemas" / "scope.schema.json").read_text())))
WORDS = [*(f"{key}: " for key in KEYS), "null", "true", "-1", "1e308", "[]", "{}", "&a ", "*a", "<<: ", "!!str ", "\t"]


def run(data: bytes) -> None:
    """The first three bytes choose a sound scope and the part of it that the other bytes replace."""
    choice, start, length = data[:3].ljust(3, b"\0")
    seed = SEEDS[choice % len(SEEDS)]
    start %= len(seed) + 1
    head = b"version: 1\nscope: s\n" if seed else b""
    try:
        text = decode_text(head + seed[:start] + data[3:] + seed[start + length % 16 :])
    except UnicodeDecodeError:
        return
    checked = check_scope(text)
    assert (checked.scope is None) == any(not problem.warning for problem in checked.problems)
    assert all(str(problem).isprintable() for problem in checked.problems)
    if checked.scope:
        assert diff_scopes(checked.scope, checked.scope) == []


if __name__ == "__main__":
    fuzz("scopes", run, CORPUS, WORDS, 3000)
