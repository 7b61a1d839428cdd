from tests.support.learning import Story, command


def rules(threshold, action="retry, target: a"):
    return (
        f"states:\n  q: {{criteria: {{healthy: value >= {threshold}}}}}\n"
        f"policies:\n  - {{id: act, when: q.unhealthy, action: {{type: {action}}}, then: nothing}}\n"
    )


def graded():
    story = Story()
    for value, good in [(0.9, True), (0.75, True), (0.72, False), (0.71, False), (0.5, False)]:
        story.start(f"at-{value}").report("q", value).end(good)
    return story


def backtested(story, folder, new, old=None, form="json"):
    (folder / "old.yaml").write_text(f"version: 1\nscope: s\n{old}")
    against = ["--against", folder / "old.yaml"] if old else []
    done = command("backtest", *story.save(folder, new), *against, "--format", form)
    return done.json["scopes"]["s"] if form == "json" else done.out


def test_a_stricter_threshold_adds_actions_on_good_and_bad_runs(tmp_path):
    (change,) = backtested(graded(), tmp_path, rules(0.8), rules(0.7))["actions"]
    appears = change["appears"]
    assert (change["before"], change["after"], appears["good"]["count"], appears["bad"]["count"]) == (1, 4, 1, 2)
    assert [example["run"] for example in appears["examples"]] == ["at-0.75", "at-0.72", "at-0.71"]
    assert change["vanishes"]["examples"] == []


def test_a_looser_one_removes_them_and_the_report_says_that_agents_do_not_react(tmp_path):
    text = backtested(graded(), tmp_path, rules(0.7), rules(0.8), "text")
    assert "Actions that vanish" in text
    assert "Actions that appear" not in text
    assert "Recorded agents do not react" in text


def test_the_same_rules_change_nothing(tmp_path):
    assert "No action appears or vanishes" in backtested(graded(), tmp_path, rules(0.8), rules(0.8), "text")


def test_a_run_that_the_new_rules_abort_keeps_its_recorded_outcome(tmp_path):
    result = backtested(graded(), tmp_path, rules(0.8, "abort").replace(", then: nothing", ""))
    assert (result["good"], result["bad"], result["good_runs_cut_short"]["count"]) == (2, 3, 1)
    assert result["verified_before"] is None


def test_an_export_is_compared_with_its_own_rules(tmp_path):
    _, old, _ = Story().save(tmp_path, rules(0.7))
    command("simulate", "--rules", old, "--runs", 30, "--failure", "0.5", "--events", tmp_path / "export.jsonl")
    (tmp_path / "new.yaml").write_text("version: 1\nscope: s\nstates: {q: {criteria: {healthy: value >= 0.7}}}")
    done = command("backtest", "--rules", tmp_path / "new.yaml", tmp_path / "export.jsonl", "--format", "json")
    (change,) = done.json["scopes"]["s"]["actions"]
    assert change["before"] > change["after"] == 0


def test_policies_that_undo_each_other_loop_and_fight_and_a_ladder_does_neither(tmp_path):
    new = """\
states:
  load: {criteria: {healthy: value < 100}}
policies:
  - {id: up, when: load.value > 8, action: {type: retry, target: pool, command: GROW}, wait: 1s, reset_after: 1s}
  - {id: down, when: load.value < 5, action: {type: retry, target: pool, command: SHRINK}, wait: 1s, reset_after: 1s}
  - {id: first, when: load.failed, action: {type: retry, target: x}, attempts: 3, wait: 1s, then: second}
  - {id: second, action: {type: downgrade, target: x}}
"""
    story = Story().start("swings").report("load", *[9, 2] * 4, after=10).end()
    story.start("ladder").report("load", 200).end(False, after=30)
    result = backtested(story, tmp_path, new)
    assert [(each["policies"], each["most"], each["examples"]) for each in result["fights"]] == [
        (["down", "up"], 8, ["swings"])
    ]
    assert [(each["policies"], each["runs"]) for each in result["loops"]] == [(["down"], 1), (["up"], 1)]


def test_a_new_check_shows_as_refusals(tmp_path):
    story = Story().start().add("handoff", edge="e", payload={"n": 0}).end()
    edge = "edges: {e: {from: a, to: b%s}}"
    (change,) = backtested(story, tmp_path, edge % ", checks: [payload.n > 0]", edge % "")["actions"]
    assert (change["name"], change["type"], change["appears"]["good"]["count"]) == ("edge e", "refusal", 1)


def test_stopping_inside_an_outage_does_not_blame_the_agents(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "version: 1\nscope: s\nstates: {q: {criteria: {healthy: value}, ttl: 10s}}\n"
        "policies: [{id: p, when: q.stale, action: {type: alert}}]\n"
    )
    report = b'{"scope": "s", "run": "r", "state": "q", "value": true, "time": 1000}\n'
    gap = b'{"type": "gap", "since": 1001, "received": 1100, "grace": "30s"}\n'

    def actions(log):
        arguments = ("--rules", tmp_path / "s.yaml", "-", "--until", "1050", "--format", "json")
        return command("backtest", *arguments, stdin=log).json["scopes"]["s"]["actions"]

    assert actions(report)
    assert actions(report + gap) == []
