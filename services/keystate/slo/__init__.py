"""Hop budgets and burn rates, from the summaries of ended runs. Pure: the caller brings the time and the storage."""

from keystate.slo.budget import OutOfReach, hop_targets
from keystate.slo.report import Burn, HopReport, ObjectiveReport, Spending, WindowCount
from keystate.slo.stored import StoredCountsError
from keystate.slo.tracker import Tracker

__all__ = [
    "Burn",
    "HopReport",
    "ObjectiveReport",
    "OutOfReach",
    "Spending",
    "StoredCountsError",
    "Tracker",
    "WindowCount",
    "hop_targets",
]
