"""`drift`: how far the meaning of the work is from that of the pinned task, by a local embedding model."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from keystate.observers.built_in.texts import pinned, words, work_in
from keystate.observers.definition import CannotObserve, CannotScore, Seen

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_WINDOW, _MOST_WINDOWS, _MOST_CHARACTERS = 254, 16, 200_000


class Drift:
    """Gives 1 less the cosine of the two embeddings: 0 for the same meaning, and up to 1 for none in common.

    `task` names the invariant that holds the task. `model` is a folder or a Hugging Face repository with
    `tokenizer.json` and `onnx/model.onnx`, of a sentence embedding model that uses mean pooling.
    """

    def __init__(self, *, task: str = "task", model: str = DEFAULT_MODEL, field: str | None = None) -> None:
        self._task, self._field = task, field
        self._embedder = _embedder(model)
        self._of_task = lru_cache(1024)(self._embedder.embed)

    def __call__(self, seen: Seen) -> float:
        work = work_in(seen, self._field)
        if seen.event.get("type") == "step" and not self._field:
            # What the agent asked for tells more of its direction than what it got.
            work = [seen.event["name"], seen.event.get("input"), work]
        task = self._of_task(" ".join(words(pinned(seen, self._task))))
        return round(min(1.0, max(0.0, 1 - float(task @ self._embedder.embed(" ".join(words(work)))))), 4)


class _Embedder:
    def __init__(self, model: str) -> None:
        # Imported here, since they need the extra.
        import numpy
        import onnxruntime
        from tokenizers import Tokenizer

        self._numpy, options = numpy, onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The observer's own threads use the cores.
        vocabulary, weights = _file(model, "tokenizer.json"), _file(model, "onnx/model.onnx")
        try:
            tokenizer = Tokenizer.from_file(vocabulary)
            tokenizer.padding = tokenizer.truncation = None
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # noqa: BLE001 - Both raise plain exceptions.
            raise CannotObserve(f"the embedding model {model} does not load: {error}") from None

    def embed(self, text: str) -> Any:
        """A long text is the mean of its windows, or of 16 that are spread over it."""
        numpy = self._numpy
        first, *tokens, last = self._tokenizer.encode(text[:_MOST_CHARACTERS]).ids
        if not tokens:
            raise CannotScore("the task or the work has no text")
        starts, total = range(0, len(tokens), _WINDOW), 0
        for start in starts[:: -(-len(starts) // _MOST_WINDOWS)]:
            ids = numpy.array([[first, *tokens[start : start + _WINDOW], last]], dtype=numpy.int64)
            inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
            outputs = self._session.run(None, {each.name: inputs[each.name] for each in self._session.get_inputs()})
            total += outputs[0][0].sum(axis=0)
        return total / numpy.linalg.norm(total)


_embedder = lru_cache(_Embedder)


def _file(model: str, name: str) -> str:
    if Path(model).is_dir():
        found = next((path for path in (Path(model, name), Path(model, Path(name).name)) if path.is_file()), None)
        if found is None:
            raise CannotObserve(f"the embedding model's folder {model} has no {name}")
        return str(found)
    from huggingface_hub import hf_hub_download

    try:
        return str(hf_hub_download(model, name))
    except Exception as error:  # noqa: BLE001 - It raises those of the hub, of its HTTP client and of the disk.
        problem = str(error).partition("\n")[0]
        raise CannotObserve(f"{model} is no folder, and its {name} cannot be downloaded: {problem}") from None
