import math

import pytest

from tests.support.learning import command


def targets(*flags):
    return {hop["name"]: hop["target"] for hop in command("budget", *flags, "--format", "json").json["hops"]}


def test_equal_hops():
    assert [round(target, 4) for target in targets("--target", "0.95", "--hops", "4").values()] == [0.9873] * 4
    assert command("budget", "--target", "95%", "--hops", "4").out.count("98.73%") == 4


def test_weights_and_fixed_hops_from_a_scope_and_from_flags(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "version: 1\nscope: s\nslo: {target: 0.95, hops: {planner: {}, retriever: {weight: 2}, coder: {fixed: 0.99}}}"
    )
    found = targets(tmp_path / "s.yaml")
    assert math.prod(found.values()) == pytest.approx(0.95)
    assert (found["coder"], found["retriever"]) == (0.99, pytest.approx(found["planner"] ** 2))
    flags = ["--hops", "planner,retriever,coder", "--weight", "retriever=2", "--fixed", "coder=99%"]
    assert targets("--target", "0.95", *flags) == targets("--rules", tmp_path) == found
    assert math.prod(targets(tmp_path, "--target", "0.9").values()) == pytest.approx(0.9)
    assert "The workflow pages" in command("budget", tmp_path).out


def test_a_target_out_of_reach_is_said_to_be():
    done = command("budget", "--target", "0.95", "--hops", "3", "--fixed", "model=0.9")
    assert done.code == 1
    assert "out of reach: the fixed hops alone allow at most 90%" in done.err


def test_the_other_way():
    rows = command("budget", "--each", "0.95", "--format", "json").json["steps"]
    assert [(row["steps"], round(row["success"], 2)) for row in rows] == [(10, 0.6), (20, 0.36), (30, 0.21)]
    assert "21%" in command("budget", "--each", "95%", "--steps", "10,20,30").out


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--target 95 --hops 4",
        "--target nan --hops 4",
        "--target 1 --hops 4",
        "--target 0.9 --hops 0",
        "--target 0.9 --hops a,a",
        "--target 0.9 --hops a,b --weight c=2",
        "--target 0.9 --hops a,b --weight a=0",
        "--target 0.9 --hops a,b --fixed a",
        "--each 0.9 --steps many",
        "missing.yaml",
    ],
)
def test_a_mistake_gets_a_message(flags):
    done = command("budget", *flags.split())
    assert (done.code, done.out, bool(done.err)) == (2, "", True)
