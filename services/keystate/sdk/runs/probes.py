"""Cheap checks of an agent's own reliability: do its samples agree, and does it still know its task?"""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from keystate.sdk.values import canonical

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Vote(Generic[T]):
    winner: T
    agreement: float
    """The share of the samples that gave it."""


def majority(samples: Iterable[T], *, key: Callable[[T], object] | None = None) -> Vote[T]:
    """The most common sample, and of equally common ones the first. They are compared as JSON, after `key`."""
    groups: dict[bytes, list[T]] = {}
    for sample in samples:
        groups.setdefault(canonical(key(sample) if key else sample), []).append(sample)
    if not groups:
        raise ValueError("A vote needs at least one sample")
    largest = max(groups.values(), key=len)
    return Vote(largest[0], len(largest) / sum(map(len, groups.values())))


def similarity(one: str, other: str) -> float:
    """From 0 to 1: the cosine of the texts' runs of three letters. It works in any script, and sees no meaning."""
    first, second = _trigrams(one), _trigrams(other)
    return len(first & second) / math.sqrt(len(first) * len(second)) if first and second else 0.0


def _trigrams(text: str) -> set[str]:
    words = [f" {word} " for word in re.findall(r"\w+", text.casefold())]
    return {word[start : start + 3] for word in words for start in range(len(word) - 2)}
