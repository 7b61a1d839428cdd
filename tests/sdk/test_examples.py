import runpy

import pytest

from tests.support import ROOT
from tests.support.embedded import Server, eventually

EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def support(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("examples"), EXAMPLES / "support.yaml") as server:
        yield server


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("with_*.py")), ids=lambda path: path.stem)
def test_an_example_pays_once_and_succeeds(example, support, monkeypatch, capsys):
    def runs():
        return {each["run"]: each.get("outcome") for each in support.get("/v1/runs")["runs"]}

    before = runs()
    monkeypatch.delenv("MODEL", raising=False)
    monkeypatch.setenv("KEYSTATE_URL", support.url)
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(example), run_name="__main__")
    printed = capsys.readouterr().out
    assert (printed.count("Paying 40 euros"), printed.splitlines()[-1]) == (1, "I have refunded 40 euros.")
    assert eventually(lambda: [outcome for run, outcome in runs().items() if outcome and run not in before]) == [
        "success"
    ]
