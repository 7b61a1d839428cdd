"""Starts a fuzzer on a corpus under `.cache/fuzz`, which each run adds to."""

import sys
from collections.abc import Callable, Iterable
from hashlib import sha256
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[2]


def fuzz(name: str, run: Callable[[bytes], None], seeds: Iterable[bytes], words: Iterable[str], longest: int) -> None:
    """Flags on the command line are libFuzzer's, and override these."""
    folder = ROOT / ".cache" / "fuzz"
    corpus, dictionary = folder / name, folder / f"{name}.words"
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (corpus / sha256(seed).hexdigest()).write_bytes(seed)
    dictionary.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in words))
    flags = [f"-dict={dictionary}", f"-artifact_prefix={folder}/", f"-max_len={longest}", "-timeout=60"]
    repeats_a_finding = any(not argument.startswith("-") for argument in sys.argv[1:])
    atheris.Setup([sys.argv[0], *flags, *sys.argv[1:], *([] if repeats_a_finding else [str(corpus)])], run)
    atheris.Fuzz()
