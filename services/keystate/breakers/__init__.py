"""Circuit breakers: when one opens, probes and closes. It has no I/O or clock, and knows nothing of runs.

The engine feeds a `Circuit` the calls of all runs. Each transition becomes a log entry, and only that changes a run.
"""

from keystate.breakers.circuit import Circuit, Transition
from keystate.breakers.report import BreakerReport, report

__all__ = ["BreakerReport", "Circuit", "Transition", "report"]
