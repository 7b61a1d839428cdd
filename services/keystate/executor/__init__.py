"""Delivers actions to agents and people, at least once, under each action's id.

`schedule` decides what to send and when, without I/O or a clock. `service` runs it against the senders in `channels`.
A runtime feeds it committed records, and stores the `Progress` that it gives back.
"""

from keystate.executor.metrics import DeliveryMetrics
from keystate.executor.results import Change, Progress, Result, decode_result, encode_result
from keystate.executor.schedule import concerns
from keystate.executor.service import Executor
from keystate.executor.settings.file import load_settings
from keystate.executor.settings.model import Settings, SettingsError
from keystate.executor.stored import StoredError

__all__ = [
    "Change",
    "DeliveryMetrics",
    "Executor",
    "Progress",
    "Result",
    "Settings",
    "SettingsError",
    "StoredError",
    "concerns",
    "decode_result",
    "encode_result",
    "load_settings",
]
