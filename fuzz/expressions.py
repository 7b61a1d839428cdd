"""Fuzzes the expression compiler: python fuzz/expressions.py -max_total_time=60

Add each finding to tests/rules/test_expressions.py.
"""

import json
import re

import atheris
from harness import ROOT, fuzz

with atheris.instrument_imports(include=["keystate.rules"]):
    from keystate.rules.expressions.functions import BUILT_IN
    from keystate.rules.expressions.names import READING, Vocabulary
    from keystate.rules.expressions.translate import compile_expression

# Each byte past ASCII stands for a whole word, or the fuzzer would rarely get past the parser.
WORDS = [
    *(f" {word} " for word in ("value", "confidence", "and", "or", "not", "in", "if", "else", "for", "x", "true")),
    *(f"{name}(" for name in BUILT_IN),
    *(" for x in value", "run.effects", "quality.score", "invariants", "null", "1e308", "'a'", "é", "≥", "\\u", "<="),
]
VALUES = (None, True, -1, 0.5, 2**63, "text", [1, 2.5, None], [[1], {"x": "a"}], {"x": {"x": [True]}})
EXAMPLES = re.findall(r"`([^`\n]+)`", (ROOT / "docs/reference/expressions.md").read_text())
SEEDS = [
    *(re.sub(r"\b(a|b|c|w|x|items|list)\b", "value", example) for example in EXAMPLES),
    *(f"{name}({given})" for name in BUILT_IN for given in ("value", "value, confidence", "x for x in value if x")),
    "[[x + y for y in value] for x in value if x != 1][-1][0] % 2 * -value / 3",
    "1 if value.x['x'][0] and not (0 <= confidence < 1 or 't' in value) else [value, 'a\\n'] + [2]",
]


def run(data: bytes) -> None:
    text = "".join(chr(byte) if byte < 128 else WORDS[byte % len(WORDS)] for byte in data)
    faults = []
    expression = compile_expression(text, Vocabulary(["quality"]), READING, lambda *fault: faults.append(fault))
    assert all(0 <= offset <= len(text) for offset, _ in faults)
    for value in () if faults else VALUES:
        json.dumps(expression.evaluate(None, value, 0.5), allow_nan=False, ensure_ascii=False).encode()


if __name__ == "__main__":
    fuzz("expressions", run, map(str.encode, SEEDS), ("==", "!=", ">=", "[-1]", "9223372036854775807", "1e-320"), 256)
