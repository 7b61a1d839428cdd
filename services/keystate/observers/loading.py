"""Finds the observers of a Python module or a YAML file."""

import sys
import traceback
from collections import Counter
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from keystate.observers.built_in.config import read_observers
from keystate.observers.definition import CannotObserve, Observer


def load_observers(source: str) -> list[Observer]:
    """Raises `CannotObserve` or `RulesError`."""
    is_python = source.endswith(".py")
    if source.lower().removesuffix(".gz").endswith((".yaml", ".yml", ".json")) or (
        Path(source).is_file() and not is_python
    ):
        found = read_observers(Path(source))
    else:
        values = vars(_imported(source, is_python)).values()
        found = list({id(each): each for each in values if isinstance(each, Observer)}.values())
    if not found:
        raise CannotObserve(f"{source} has no observers. Put @observer on a function, or list some under `observers`")
    if twice := [name for name, times in Counter(map(str, found)).items() if times > 1]:
        raise CannotObserve(f"{source} has two observers of {twice[0]}. Keep one, or run each in its own process")
    return found


def _imported(source: str, is_file: bool) -> ModuleType:
    path, absent = Path(source), f"There is no {source}. Name a .py or a .yaml file, or a module that can be imported"
    if not (path.is_file() if is_file else all(part.isidentifier() for part in source.split("."))):
        raise CannotObserve(absent)
    sys.path.insert(0, str(path.resolve().parent if is_file else Path.cwd()))
    try:
        if not is_file:
            return import_module(source)
        spec = spec_from_file_location(f"_keystate_observed_{path.stem}", path)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(module)
    except CannotObserve:
        raise
    except Exception as error:  # noqa: BLE001 - It is the user's code that failed.
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise CannotObserve(absent) from None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__)[1:] if "importlib" not in frame.filename]
        where = f"{frames[0].filename}:{frames[0].lineno}" if frames else source
        raise CannotObserve(f"{where}: {type(error).__name__}: {error}") from None
    return module
