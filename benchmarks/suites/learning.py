"""The learned warning on real agents' runs, the cost of scoring a step, and the time to train.

The runs are those of the `loops` benchmark. Tasks are dealt into five folds. For each, a model and its threshold are
trained on the other four, and the fold's runs are replayed through the engine. So neither has seen the runs that are
counted. Each repeat splits the tasks anew, and the range is over the splits. A small set's figures vary more, so it is
split more often.
"""

import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean, median

from benchmarks.display import heading, row
from benchmarks.measure import Plan
from benchmarks.suites.loops import RUNS
from keystate.analysis.history import History, Judging
from keystate.analysis.learning.examples import Examples
from keystate.analysis.learning.training import FOLDS, train
from keystate.collector.files.merge import read_lines
from keystate.engine import Partition, rules_entry
from keystate.messages.events import EndEvent, StartEvent, StepEvent
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.rules import compile_scope

FALSE_ALARMS = 0.1
RULES = "version: 1\nscope: {}\n"
_LONG_RUN = 40
_SMALL_SET = 800


def run(plan: Plan) -> None:
    files = sorted(RUNS.glob("*.jsonl.gz"))
    if not files:
        heading("no recorded runs: set KEYSTATE_BENCH_RUNS to a folder of NAME.jsonl.gz files, each of the scope NAME")
    steps = []
    for path in files:
        steps += _measure(path, plan)
    if steps:
        _long_runs(steps, plan.scaled(1000))


def _measure(path: Path, plan: Plan) -> list[StepEvent]:
    name, lines = path.name.partition(".")[0], list(read_lines([path], DEFAULT_LIMITS))
    began = time.process_time()
    examples = _examples(name, lines)
    model = train(name, examples, FALSE_ALARMS).predictor
    took = time.process_time() - began
    events, figures = [line[1] for line in lines], defaultdict(list)
    splits = max(plan.repeats, plan.repeats * _SMALL_SET // len(examples))
    for seed in range(splits):
        for what, shares in _cross_validated(name, examples, events, Random(seed)).items():
            figures[what].append(shares)
    failed = sum(example.bad for example in examples)
    runs = f"{len(examples) - failed:,} good runs and {failed:,} failed ones"
    heading(f"{name}: {runs}, caught before their last step, in {splits} splits")
    for what, shares in figures.items():
        caught, false_alarms = zip(*shares, strict=True)
        row(what, _spread(caught), f"false alarms {_spread(false_alarms)}")
    steps = [event for event in events if isinstance(event, StepEvent)]
    costs = [[_cost(_partition(name, used), steps) for used in (None, model)] for _ in range(5)]
    without, scored = (median(turns) * 1e6 for turns in zip(*costs, strict=True))
    row("scoring a step", f"{scored - without:.1f} µs", f"on top of {without:.1f} µs")
    row("training", f"{took:.1f} s", f"CPU time, with the replay; the model has {len(model.text()) // 1000} KB")
    return steps


def _examples(name, lines):
    examples, scope = Examples(), compile_scope(RULES.format(name))
    History(lambda: iter(lines)).judge(Judging({name: scope}, examples))
    return list(examples.ended[name])


def _cross_validated(name, examples, events, dice):
    tasks = sorted({_task(example) for example in examples})
    dice.shuffle(tasks)
    counts = defaultdict(Counter)
    for fold in range(FOLDS):
        left_out = set(tasks[fold::FOLDS])
        kept = [example for example in examples if _task(example) not in left_out]
        held_out = {example.life.key[1]: example for example in examples if _task(example) in left_out}
        lives = dice.sample([example.life for example in kept], len(kept))
        shuffled = [replace(example, life=life) for example, life in zip(kept, lives, strict=True)]
        training, own = train(name, kept, FALSE_ALARMS), [event for event in events if event.run in held_out]
        too_long = training.most_steps + 1
        for what, flagged_at in {
            "the model": _flagged_at(name, training.predictor, own),
            "run length alone": {run: too_long for run, each in held_out.items() if len(each.steps) >= too_long},
            "shuffled labels": _flagged_at(name, train(name, shuffled, FALSE_ALARMS).predictor, own),
        }.items():
            for run, step in flagged_at.items():
                counts[what]["caught"] += held_out[run].bad and step < len(held_out[run].steps)
                counts[what]["false"] += not held_out[run].bad
            counts[what]["folds"] += 1
    failed = sum(example.bad for example in examples)
    return {what: (n["caught"] / failed, n["false"] / (len(examples) - failed)) for what, n in counts.items()}


def _task(example):
    return example.task or example.life.key[1]


def _partition(name, model):
    text = RULES.format(name) + ("predictor: model.json" if model else "")
    partition = Partition()
    partition.apply(rules_entry(compile_scope(text, patterns={"model.json": model.text()} if model else {}), 0))
    return partition


def _flagged_at(name, model, events):
    """The step at which each run was first likely to fail."""
    partition, first = _partition(name, model), {}
    for event in events:
        partition.apply(event)
        if (facts := partition.facts(name, event.run)) and facts.run("likely_to_fail"):
            first.setdefault(event.run, facts.run("steps"))
    return first


def _cost(partition, steps):
    began = time.process_time()
    for step in steps:
        partition.apply(step)
    return (time.process_time() - began) / len(steps)


def _long_runs(steps, runs):
    """Made of steps drawn from all the sets, with outcomes by lot."""
    dice, events = Random(0), []
    for number in range(runs):
        run = {"scope": "long", "run": str(number), "received": number}
        drawn = [{"name": s.name, "input": s.input, "output": s.output} for s in dice.choices(steps, k=_LONG_RUN)]
        events += [StartEvent(**run), *(StepEvent(**run, **call) for call in drawn)]
        events.append(EndEvent(**run, outcome=("success", "failure")[number % 2]))
    began = time.process_time()
    train("long", _examples("long", [(event.received, event, b"", "", 0) for event in events]), FALSE_ALARMS)
    heading(f"{runs:,} made-up runs of {_LONG_RUN} steps")
    row("training", f"{time.process_time() - began:.1f} s", "CPU time, with the replay")


def _spread(shares):
    return f"{fmean(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})"
