"""What a policy's holdout shows: the runs in which it fired, against those in which it would have."""

from keystate.holdouts.effect import Estimate, PolicyEffect, effects
from keystate.holdouts.trials import Trial, Trials

__all__ = ["Estimate", "PolicyEffect", "Trial", "Trials", "effects"]
