"""Loads the model that a scope names as its `predictor`."""

from collections.abc import Mapping

from keystate.rules.compile.draft import Draft
from keystate.rules.predictor import BadPredictor, Predictor, is_file_name, read_predictor
from keystate.rules.syntax.document import MOST_BYTES


def compile_predictor(draft: Draft, texts: Mapping[str, str], used: dict[str, str]) -> Predictor | None:
    """Adds the model's text to `used`, so that it goes wherever the scope's patterns go."""
    name, scope = draft.file.predictor, draft.file.scope
    if name is None:
        return None
    try:
        if not is_file_name(name):
            raise BadPredictor("needs a name that ends in .json. Rename the file")
        if (text := texts.get(name)) is None:
            raise BadPredictor(
                "was not found. Give its path from the scope file's folder, or write it with `keystate learn`"
            )
        if len(text) > MOST_BYTES:
            raise BadPredictor(f"is larger than {MOST_BYTES // 1024} KiB. Write it again with `keystate learn`")
        predictor = read_predictor(text)
        if predictor.scope is not None and predictor.scope != scope:
            # In etcd, two scopes whose models have one file name would otherwise replace each other's unnoticed.
            raise BadPredictor(
                f"was trained on the scope {predictor.scope[:200]!r}, not on {scope!r}. "
                "Train one for each scope, and give their files different names"
            )
    except BadPredictor as problem:
        draft.findings.error(("predictor",), f"the predictor {name!r} {problem}")
        return None
    used[name] = text
    return predictor
