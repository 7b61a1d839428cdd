"""Logistic regression on every prefix of every run, with an L2 penalty. Each run weighs 1.

A token's weight reaches every later step through the decayed sum, so the gradient is one pass forward through the
steps and one back.
"""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import chain
from math import exp, log1p
from operator import mul
from typing import NamedTuple

from keystate.analysis.learning.examples import Example
from keystate.engine.calls.signals import DECAY
from keystate.rules.predictor import MOST_TOKENS, Counters

ITERATIONS = 20
_COUNTER_PENALTY = 1.0
_BIAS_PENALTY = 0.01
_FEWEST_TASKS = 3
"""A token must occur in so many tasks, so that the model has no trace of one customer's name."""
_STEPS_FITTED = 100
_REMEMBERED_MOVES = 6

Vector = list[float]


class Fit(NamedTuple):
    bias: float
    counters: Counters
    tokens: dict[int, float]


def fit(examples: Sequence[Example], tasks: Sequence[str], penalty: float, on_iteration: Callable[[], None]) -> Fit:
    """Each run has a step. The penalty is that of the tokens, which are many and easy to overfit."""
    loss = _Loss(examples, _vocabulary(examples, tasks), penalty)
    weights = _minimise(loss, on_iteration)
    of_tokens, of_counters = weights[: len(loss.vocabulary)], weights[len(loss.vocabulary) : -1]
    return Fit(
        bias=round(weights[-1] - _dot(of_counters, loss.means), 4),
        counters=Counters(*(round(weight, 4) for weight in of_counters)),
        tokens={token: kept for token, w in zip(loss.vocabulary, of_tokens, strict=True) if (kept := round(w, 4))},
    )


def _vocabulary(examples: Sequence[Example], tasks: Sequence[str]) -> list[int]:
    by_task: dict[str, set[int]] = {}
    for example, task in zip(examples, tasks, strict=True):
        by_task.setdefault(task, set()).update(*(part for step in example.steps for part in step.tokens))
    counts = Counter(chain.from_iterable(by_task.values()))
    common = sorted(counts, key=lambda token: (-counts[token], token))[:MOST_TOKENS]
    return sorted(token for token in common if counts[token] >= _FEWEST_TASKS)


class _Loss:
    """Of the weights: those of the vocabulary, those of the centred counters, and the bias."""

    def __init__(self, examples: Sequence[Example], vocabulary: list[int], penalty: float) -> None:
        self.vocabulary = vocabulary
        index = {token: number for number, token in enumerate(vocabulary)}
        self._tokens_of: list[list[int]] = []
        self._rows_of: list[list[int]] = [[] for _ in vocabulary]
        self._shares: Vector = []
        self._signs: Vector = []
        self._carried: Vector = []
        """The share of the sum so far that a row takes over: none at the first step of a run."""
        counters: list[Sequence[float]] = []
        for example in examples:
            steps = example.steps[:_STEPS_FITTED]
            for number, step in enumerate(steps):
                known = [index[token] for token in chain(*step.tokens) if token in index]
                for token in known:
                    self._rows_of[token].append(len(counters))
                self._tokens_of.append(known)
                self._shares.append(1 / len(steps))
                self._signs.append(1.0 if example.bad else -1.0)
                self._carried.append(DECAY if number else 0.0)
                counters.append(step.counters)
        columns = list(zip(*counters, strict=True))
        self.means = [_dot(column, self._shares) / len(examples) for column in columns]
        self._columns = [[value - mean for value in column] for column, mean in zip(columns, self.means, strict=True)]
        self._columns.append([1.0] * len(counters))
        self._counters = list(zip(*self._columns, strict=True))
        self._penalties = [penalty] * len(vocabulary) + [_COUNTER_PENALTY] * len(columns) + [_BIAS_PENALTY]

    def scales(self) -> Vector:
        """Roughly 1 over each weight's curvature. Without these, rare tokens would take hundreds of iterations."""
        spreads = [sum(map(self._shares.__getitem__, rows)) / (1 - DECAY**2) for rows in self._rows_of]
        spreads += [_dot(list(map(mul, column, column)), self._shares) for column in self._columns]
        return [1 / (penalty + spread / 4) for penalty, spread in zip(self._penalties, spreads, strict=True)]

    def at(self, weights: Vector) -> tuple[float, Vector]:
        """The loss and its gradient."""
        of_token, dense = weights.__getitem__, weights[len(self.vocabulary) :]
        loss = running = 0.0
        residuals = []
        rows = zip(self._tokens_of, self._counters, self._carried, self._signs, self._shares, strict=True)
        for tokens, counters, carried, sign, share in rows:
            running = sum(map(of_token, tokens), carried * running)
            wrong = -sign * sum(map(mul, dense, counters), running)
            small = exp(-abs(wrong))
            loss += share * (log1p(small) + wrong if wrong > 0 else log1p(small))
            residuals.append(-sign * share * (1 if wrong > 0 else small) / (1 + small))
        later, backward = 0.0, []
        for residual, carried in zip(reversed(residuals), reversed(self._carried), strict=True):
            backward.append(later := later + residual)
            later *= carried
        of_row = backward[::-1].__getitem__
        gradient = [sum(map(of_row, rows), 0.0) for rows in self._rows_of]
        gradient += [_dot(column, residuals) for column in self._columns]
        pull = list(map(mul, self._penalties, weights))
        return loss + _dot(pull, weights) / 2, _plus(gradient, 1, pull)


def _minimise(loss: _Loss, on_iteration: Callable[[], None]) -> Vector:
    """L-BFGS with a backtracking line search."""
    scales = loss.scales()
    weights = [0.0] * len(scales)
    value, gradient = loss.at(weights)
    moves: deque[tuple[Vector, Vector, float]] = deque(maxlen=_REMEMBERED_MOVES)
    for _ in range(ITERATIONS):
        on_iteration()
        direction = _direction(gradient, scales, moves)
        length, slope = 1.0, _dot(direction, gradient)
        if slope < 1e-6 * (1 + value):
            break
        while (tried := loss.at(moved := _plus(weights, -length, direction)))[0] > value - 1e-4 * length * slope:
            length /= 4
        move, change = _plus(moved, -1, weights), _plus(tried[1], -1, gradient)
        if (curvature := _dot(move, change)) > 0:
            moves.append((move, change, curvature))
        weights, (value, gradient) = moved, tried
    return weights


def _direction(gradient: Vector, scales: Vector, moves: Sequence[tuple[Vector, Vector, float]]) -> Vector:
    direction, shares = gradient, []
    for move, change, curvature in reversed(moves):
        shares.append(_dot(move, direction) / curvature)
        direction = _plus(direction, -shares[-1], change)
    size = 1.0
    if moves:
        _, change, curvature = moves[-1]
        size = curvature / _dot(change, list(map(mul, scales, change)))
    direction = [size * scale * part for scale, part in zip(scales, direction, strict=True)]
    for move, change, curvature in moves:
        direction = _plus(direction, shares.pop() - _dot(change, direction) / curvature, move)
    return direction


def _dot(one: Sequence[float], other: Sequence[float]) -> float:
    return sum(map(mul, one, other), 0.0)


def _plus(base: Vector, factor: float, added: Vector) -> Vector:
    return [value + factor * more for value, more in zip(base, added, strict=True)]
