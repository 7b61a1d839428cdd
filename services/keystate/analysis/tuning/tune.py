"""From a history and scope files to proposals. A proposal must clearly beat the present rule on runs it never saw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

from msgspec import Struct

from keystate.analysis.history import History, Judging
from keystate.analysis.lives import LifeKey
from keystate.analysis.statistics import ENOUGH, Rate, difference, rate_of
from keystate.analysis.tuning.knobs import Knob, knobs_of
from keystate.analysis.tuning.patch import Edit, edited, edits_of, unified_diff
from keystate.analysis.tuning.samples import Alarms, Samples
from keystate.analysis.tuning.search import Setting, best_setting
from keystate.messages.encoding import GZIP_MARK
from keystate.registry.files import ScopeFile
from keystate.registry.text import STDIN, is_named_gzip
from keystate.rules import Scope, check_scope
from keystate.rules.problems import Problems
from keystate.rules.syntax.document import read_document
from keystate.rules.syntax.nodes import Node

CHANCE = 0.01
"""The most that chance alone may give any proposal for a scope."""
_LEAST_GAIN = 0.05

Outcomes = Sequence[tuple[LifeKey, bool]]


class Score(Struct, frozen=True):
    threshold: float
    worsen: int
    caught: Rate
    """Held-out bad runs with an alarm."""
    false_alarms: Rate
    """Held-out good runs with one."""


class Proposal(Struct, frozen=True):
    kind: str
    name: str
    reads: str
    before: Score
    after: Score


class Kept(Struct, frozen=True):
    kind: str
    name: str
    reason: str


class Tuning(Struct, kw_only=True):
    file: str
    earlier: Rate
    """The bad runs among those searched."""
    later: Rate
    proposals: list[Proposal]
    kept: list[Kept]
    note: str | None = None
    diff: str = ""


@dataclass(slots=True)
class _Trial:
    setting: Setting
    edits: list[Edit]
    scope: Scope
    alarms: Alarms


@dataclass(slots=True)
class _Work:
    file: ScopeFile
    scope: Scope
    root: Node
    knobs: list[Knob]


def tune(history: History, files: Sequence[ScopeFile], holdout: float) -> tuple[dict[str, Tuning], Judging]:
    """Reads the history twice. Also gives the first judging, which knows what was rejected."""
    works = {file.scope.name: _work(file, file.scope) for file in files if file.scope}
    scopes = {name: work.scope for name, work in works.items()}
    samples = Samples(scopes, {name: work.knobs for name, work in works.items()})
    history.judge(first := Judging(scopes, samples))
    tunings, trials, held_out = {}, {}, {}
    for name, work in works.items():
        runs = [(key, life.bad) for key, life in samples.lives.all.items() if key[0] == name and life.bad is not None]
        cut = round(len(runs) * (1 - holdout))
        held_out[name] = runs[cut:]
        tuning = tunings[name] = Tuning(
            file=str(work.file.path),
            earlier=rate_of(bad for _, bad in runs[:cut]),
            later=rate_of(bad for _, bad in runs[cut:]),
            proposals=[],
            kept=[],
        )
        tuning.note = _why_nothing(work, tuning)
        trials[name] = [] if tuning.note else _search(work, samples, runs[:cut], tuning.kept)
    judgings = [Judging(scopes | {name: trial.scope}, trial.alarms) for name in works for trial in trials[name]]
    if judgings:
        history.judge(*judgings)
    for name, work in works.items():
        _decide(work, trials[name], samples, held_out[name], tunings[name])
    return tunings, first


def _work(file: ScopeFile, scope: Scope) -> _Work:
    root = read_document(scope.text, Problems(), str(file.path))
    assert root is not None, "the scope was compiled from this text"
    return _Work(file, scope, root, knobs_of(scope, root))


def _why_nothing(work: _Work, tuning: Tuning) -> str | None:
    if not work.knobs:
        return "No `healthy` or `when` in this file compares a value with a number, so there is nothing to tune."
    for runs, least in ((tuning.earlier, 2 * ENOUGH), (tuning.later, ENOUGH)):
        if min(runs.count, runs.total - runs.count) < least:
            return (
                f"The evidence is too thin. It takes {2 * ENOUGH} good and {2 * ENOUGH} bad runs to search, "
                f"and {ENOUGH} of each to hold out."
            )
    return None


def _search(work: _Work, samples: Samples, runs: Outcomes, kept: list[Kept]) -> list[_Trial]:
    trials = []
    for subject in dict.fromkeys((knob.kind, knob.name) for knob in work.knobs):
        settings = (
            best_setting(knob, [(samples.peaks[knob].get(key), bad) for key, bad in runs])
            for knob in work.knobs
            if (knob.kind, knob.name) == subject
        )
        best = max(filter(None, settings), key=lambda setting: setting.separation, default=None)
        caught, false_alarms = _rates(samples.raised[subject], runs)
        edits = list(edits_of(best, work.root)) if best else []
        if not best or not edits or best.separation < (caught.rate or 0) - (false_alarms.rate or 0) + _LEAST_GAIN:
            kept.append(Kept(*subject, "no other setting does better on the earlier runs"))
        elif (scope := _compiled(work, best.knob, edits)) is None:
            kept.append(Kept(*subject, "it cannot be edited alone: it may share its text with another rule"))
        else:
            trials.append(_Trial(best, edits, scope, Alarms()))
    return trials


def _compiled(work: _Work, knob: Knob, edits: list[Edit]) -> Scope | None:
    scope = check_scope(edited(work.scope.text, edits), patterns=work.scope.patterns, warnings=False).scope
    if scope is None:
        return None
    before, after = _tunable(work.scope), _tunable(scope)
    return scope if [key for key in before if before[key] != after.get(key)] == [(knob.kind, knob.name)] else None


def _tunable(scope: Scope) -> dict[tuple[str, str], object]:
    found: dict[tuple[str, str], object] = {
        ("state", name): [
            state.worsen,
            *(test and test.text for test in (state.healthy, state.failed, state.recovered)),
        ]
        for name, state in scope.states.items()
    }
    return found | {("policy", name): policy.when and policy.when.text for name, policy in scope.policies.items()}


def _rates(raised: set[LifeKey], runs: Outcomes) -> tuple[Rate, Rate]:
    return rate_of(key in raised for key, bad in runs if bad), rate_of(key in raised for key, bad in runs if not bad)


def _decide(work: _Work, trials: list[_Trial], samples: Samples, runs: Outcomes, tuning: Tuning) -> None:
    edits = []
    for trial in trials:
        knob, z = trial.setting.knob, NormalDist().inv_cdf(1 - CHANCE / len(trials))
        old, new = (alarms.raised[knob.kind, knob.name] for alarms in (samples, trial.alarms))
        before = Score(knob.alarm.number, knob.worsen, *_rates(old, runs))
        after = Score(trial.setting.threshold, trial.setting.worsen, *_rates(new, runs))
        if difference(after.caught, after.false_alarms, z)[0] > 0 and _least_gain(old, new, runs, z) > 0:
            tuning.proposals.append(Proposal(knob.kind, knob.name, ".".join(knob.alarm.path), before, after))
            edits += trial.edits
        else:
            tuning.kept.append(
                Kept(knob.kind, knob.name, "what did better on the earlier runs did not clearly do so later")
            )
    if edits:
        _write_diff(work, edits, tuning)


def _least_gain(old: set[LifeKey], new: set[LifeKey], runs: Outcomes, z: float) -> float:
    """The low end of the interval of the gain in J. Both rules saw the same runs, so it is a paired difference.

    Half a run is added to each cell (Agresti and Min), so that a few lucky runs do not look certain.
    """
    gain = variance = 0.0
    for kind, sign in ((True, 1), (False, -1)):
        keys = [key for key, bad in runs if bad is kind]
        gained = sum(key in new and key not in old for key in keys) + 0.5
        lost = sum(key in old and key not in new for key in keys) + 0.5
        size = len(keys) + 2
        gain += sign * (gained - lost) / size
        variance += (gained + lost - (gained - lost) ** 2 / size) / size**2
    return gain - z * math.sqrt(variance)


def _write_diff(work: _Work, edits: list[Edit], tuning: Tuning) -> None:
    path, text = work.file.path, work.scope.text
    if path == STDIN or not path.is_file():
        path, tuning.note = Path(f"{work.scope.name}.yaml"), "The rules came from a pipe. Apply the diff to their file."
    elif (raw := path.read_bytes()).startswith(GZIP_MARK):
        path = path.with_suffix("") if is_named_gzip(path) else path
        tuning.note = "The file is gzipped. Run gunzip on it for the diff to apply."
    elif b"\0" in raw:
        tuning.note = "The file is in UTF-16 or UTF-32. Save it as UTF-8 with plain line ends for the diff to apply."
    else:
        text = raw.decode(errors="surrogateescape")
    tuning.diff = unified_diff(path, text, edited(text, edits))
