"""How often a holdout finds the truth, in simulations where it is known: `python -m benchmarks.holdouts [TRIALS]`."""

import sys
from statistics import fmean

from keystate.analysis.simulation.simulate import simulate
from keystate.analysis.simulation.world import World
from keystate.rules import compile_scope

RUNS, HARMLESS = 300, 0.4
RULES = """version: 1
scope: s
states: {q: {criteria: {healthy: value >= 0.7}}}
policies: [{id: again_%d, when: q.failed, action: {type: retry, target: a}, then: nothing, holdout: 0.2}]
"""


def trials(recovery, count, runs=RUNS):
    """Every run has a fault, and a retry mends it with the chance `recovery`. Each trial holds out other runs."""
    worlds = [World(runs=runs, seed=seed, failure=1, harmless=HARMLESS, recovery=recovery) for seed in range(count)]
    return [simulate(compile_scope(RULES % world.seed), world).holdouts[0] for world in worlds]


def main(count):
    for recovery in (0, 0.5):
        truth, effects = (1 - HARMLESS) * recovery, trials(recovery, count)
        helps = sum(effect.finding == "helps" for effect in effects)
        covered = sum(effect.success.low <= truth <= effect.success.high for effect in effects)
        mean = fmean(effect.success.fired - effect.success.held_out for effect in effects)
        print(f"true effect {truth:+.1%}: the mean estimate is {mean:+.1%}")
        print(f"  of {count} trials, the interval holds the truth in {covered}, and the finding is 'helps' in {helps}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
