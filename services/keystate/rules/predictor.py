"""The model file that `keystate learn` writes, and that a scope names as its `predictor`."""

import re
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

VERSION = 1
MOST_TOKENS = 4096
SUFFIXES = (".json", ".json.gz")
_MARK = re.compile(r'"format"\s*:\s*"keystate-predictor"')
_AGAIN = "Write it again with `keystate learn`"

Weight = Annotated[float, Meta(ge=-1e6, le=1e6)]
Share = Annotated[float, Meta(ge=0, le=1)]


class BadPredictor(Exception):
    """The text says what is wrong with a model file, and how to fix it."""


class Counters(Struct, frozen=True, forbid_unknown_fields=True):
    """The weight of each counter's logarithm."""

    steps: Weight = 0
    errors: Weight = 0
    error_streak: Weight = 0
    repeated_errors: Weight = 0
    empties: Weight = 0
    repeated_calls: Weight = 0
    nothing_new: Weight = 0
    nothing_new_streak: Weight = 0
    tools: Weight = 0
    tool_streak: Weight = 0
    model_calls: Weight = 0
    model_errors: Weight = 0


class Predictor(Struct, frozen=True, kw_only=True):
    """A logistic regression. Its version also fixes how `engine/calls/signals.py` counts and hashes."""

    format: Literal["keystate-predictor"]
    version: Annotated[int, Meta(ge=1)]
    scope: str | None
    """The one whose runs it was trained on. None lets any scope use it."""
    runs: int
    threshold: Share
    """A run is likely to fail while its risk is above this."""
    false_alarms: Share
    """The share of good runs that the threshold was set to flag."""
    flagged: Share
    """The share of held-out runs that ended in success and were flagged. The live rate is compared with it."""
    bias: Weight
    counters: Counters
    tokens: Annotated[dict[int, Weight], Meta(max_length=MOST_TOKENS)]
    """By hash."""

    def digest(self) -> str:
        """The layout of its file does not change it."""
        in_order = msgspec.structs.replace(self, tokens=dict(sorted(self.tokens.items())))
        return sha256(msgspec.json.encode(in_order)).hexdigest()[:12]

    def text(self) -> str:
        """One field a line, so that a diff of two models shows their figures."""
        encode = msgspec.json.encode
        lines = [b"%b: %b" % (encode(name), encode(value)) for name, value in msgspec.structs.asdict(self).items()]
        return (b"{%b}\n" % b",\n ".join(lines)).decode()


class _Versioned(Struct):
    version: int


UNTRAINED = Predictor(
    format="keystate-predictor",
    version=VERSION,
    scope=None,
    runs=0,
    threshold=1,
    false_alarms=0,
    flagged=0,
    bias=-100,
    counters=Counters(),
    tokens={},
)
"""It sees no risk in any run. It stands in for a scope's model while that is trained."""


def is_file_name(name: str) -> bool:
    """A model is carried among a scope's patterns, under its file name. A pattern's own name has no suffix."""
    return name.lower().endswith(SUFFIXES) and "\0" not in name


def is_predictor(text: str) -> bool:
    return _MARK.search(text) is not None


def read_predictor(text: str) -> Predictor:
    if not is_predictor(text):
        raise BadPredictor("is not a model. Name the file that `keystate learn --out` wrote")
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).version) > VERSION:
            raise BadPredictor(f"has format {version}, and this keystate reads up to {VERSION}. Upgrade keystate")
        return msgspec.json.decode(text, type=Predictor)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise BadPredictor(f"is damaged ({str(error)[:200]}). {_AGAIN}") from None
