"""Observers: functions that score other agents' work and report it as a state. `keystate observe` runs them."""

from keystate.observers.built_in.drift import Drift
from keystate.observers.built_in.judge import Judge
from keystate.observers.definition import Handoff, ModelCall, Observer, Seen, Step, observer

__all__ = ["Drift", "Handoff", "Judge", "ModelCall", "Observer", "Seen", "Step", "observer"]
