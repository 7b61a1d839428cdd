import csv
import gzip
import io
import json
import re
from xml.etree import ElementTree

import pytest

from tests.support import PUBLIC_DATA
from tests.support.learning import SHOP, Story, command, shop

TAU = PUBLIC_DATA / "tau-bench/events.jsonl"
QUALITY = "states:\n  q: {criteria: {healthy: value >= 0.7}}\n"


def counts(rate):
    return rate["count"], rate["total"]


def named(rows, key):
    return {row[key]: row for row in rows}


def analyzed(story, folder, rules="", *flags):
    return command("analyze", *story.save(folder, rules), "--format", "json", *flags).json["scopes"][story.scope]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return analyzed(shop(500), tmp_path_factory.mktemp("shop"), SHOP, "--check-cost", "0.1", "--failure-cost", "10")


@pytest.mark.skipif(not TAU.exists(), reason="needs ../shared/data/tau-bench")
def test_tau_bench_gives_its_known_tables_with_their_cautions(tmp_path):
    rules = tmp_path / "airline.yaml"
    rules.write_text("version: 1\nscope: airline\nsteps: {may_be_empty: [think]}\n")
    page = tmp_path / "report.html"
    report = command("analyze", "--rules", rules, TAU, "--format", "json", "--html", page).json["scopes"]["airline"]

    assert (report["runs"], report["steps"], report["successes"]) == (200, 1164, 84)
    assert sum(row["steps"] * row["runs"] for row in report["by_steps"]) == 1164
    bands = [(band["first"], *counts(band["success"])) for band in report["bands"]]
    assert bands == [(0, 4, 18), (1, 33, 49), (3, 22, 41), (6, 15, 37), (9, 9, 36), (13, 1, 19)]
    signs = named(report["faults"]["signs"], "when")
    failed = [counts(signs[when]["failed"]) for when in ("run.repeats >= 1", "run.errors >= 2", "run.empties >= 1")]
    assert failed == [(14, 16), (12, 14), (12, 16)]
    assert round(report["faults"]["failures_without_sign"]["rate"], 2) == 0.69
    assert (report["steps_overall"]["link"], report["steps_within"]["link"]) == ("more failures", "no clear link")
    assert "may mostly reflect how hard each task is" in page.read_text()
    assert "root cause" not in page.read_text().lower()


def test_it_finds_the_pair_of_versions_that_breaks_and_the_pair_never_seen(planted):
    (edge,) = planted["edges"]
    assert [(pair["sender_version"], pair["receiver_version"]) for pair in edge["pairs"] if pair["worse"]] == [
        ("v2", "v1")
    ]
    assert (edge["never_seen"], edge["never_seen_count"]) == ([["v3", "v2"]], 1)
    assert sum(pair["passed"]["total"] for pair in edge["pairs"]) == edge["passed"]["total"] == 500


def test_it_tells_a_state_that_warns_from_one_that_is_noise_and_one_that_never_helped(planted):
    findings = {state["state"]: state["finding"] for state in planted["states"]}
    assert findings == {"grounded": "warns of failure", "latency": "no clear link", "polite": "never helped"}


def test_it_flags_only_the_rubber_stamp(planted):
    assert [each["reviewer"] for each in planted["people"]["reviewers"] if each["rubber_stamp"]] == ["sam"]


def test_it_finds_clustered_faults_and_the_place_where_a_check_pays(planted):
    assert planted["faults"]["clustering"]["finding"] == "cluster"
    paying = {check["place"] for check in planted["checks"]["places"] if check["finding"] == "pays"}
    assert "step translate" in paying
    assert not paying & {"step write", "state latency"}


def test_warnings_recoveries_pages_and_verdicts_are_counted_exactly(tmp_path):
    rules = QUALITY + (
        "policies:\n"
        "  - {id: again, when: q.unhealthy, action: {type: retry, target: a}, wait: 10s, then: person}\n"
        "  - {id: person, action: {type: takeover}, wait: 5m}\n"
    )
    story = Story()
    story.start("recovers").report("q", 0.1, 0.9).end()
    story.start("claimed").report("q", 0.1).add("control", after=40, command="claim", agent="kim").end(False, after=20)
    story.start("silent").report("q", 0.9).end(False)
    story.start("overturned").report("q", 0.9).end().add("verdict", judge="machine", passed=True)
    story.add("verdict", judge="human", agent="ana", passed=True).add(
        "verdict", judge="human", agent="bo", passed=False
    )
    story.start("unfinished")
    report = analyzed(story, tmp_path, rules)

    assert (report["runs"], report["successes"], report["unfinished"], counts(report["bad"])) == (4, 2, 1, (3, 4))
    assert (report["silent"]["examples"], report["silent"]["claimed_success"]) == (["silent", "overturned"], 1)
    (state,) = report["states"]
    assert (counts(state["warned_bad"]), counts(state["in_vain"]), state["lead"]["median"]) == ((1, 3), (1, 2), 60)
    assert counts(named(report["policies"], "policy")["again"]["recovered"]) == (1, 2)
    people = report["people"]
    assert (counts(people["pages"][0]["claimed"]), people["pages"][0]["seconds"]["median"]) == ((1, 1), 30)
    assert counts(people["verdicts"]["human_rejected_machine_passed"]) == counts(people["disagreement"]) == (1, 1)


def test_a_few_runs_support_no_claim(tmp_path):
    story = Story()
    for good in (True, True, False, False):
        story.start().add("step", name="a", error=None if good else "boom").report("q", float(good)).end(good)
    report = analyzed(story, tmp_path, QUALITY)
    assert report["states"][0]["finding"] == report["faults"]["signs"][0]["overall"]["link"] == "too few runs"
    assert (report["per_step_success"], report["checks"]["places"]) == (None, [])


def test_the_step_that_gets_its_run_aborted_is_still_the_first_observed_fault(tmp_path):
    story = Story().start().add("step", name="a", input=1).add("step", name="a", input=1, id="x")
    report = analyzed(story, tmp_path, "policies: [{id: stop, when: step.repeated, action: {type: abort}}]")
    (fault,) = report["faults"]["first_observed"]
    assert (fault["place"], fault["kind"], fault["median_step"], report["outcomes"]) == (
        "step a",
        "repeat",
        2,
        {"aborted": 1},
    )


def test_a_repeated_event_is_no_fault_and_a_reused_id_is_another_run(tmp_path):
    story = Story().start("same").add("step", name="a", input=1, id="x").add("step", name="a", input=1, id="x").end()
    story.start("same").end(False)
    report = analyzed(story, tmp_path, "remember: 1m")
    assert [(row["steps"], row["runs"], row["successes"]) for row in report["by_steps"]] == [(0, 1, 0), (1, 1, 1)]
    assert report["faults"]["first_observed"] == []


def test_a_refused_handoff_counts_against_the_version_that_would_have_received_it(tmp_path):
    story = Story()
    for payload in (1, "text"):
        story.start().add("step", name="x", agent="a", version="1").add("handoff", edge="e", payload=payload, agent="a")
        if payload == 1:
            story.add("step", name="y", agent="b", version="7")
        story.end()
    (pair,) = analyzed(story, tmp_path, "edges: {e: {from: a, to: b, schema: {type: number}}}")["edges"][0]["pairs"]
    assert (pair["receiver_version"], counts(pair["passed"])) == ("7", (1, 2))


def test_until_lets_silent_runs_be_abandoned(tmp_path):
    story = Story().start()
    assert analyzed(story, tmp_path)["success"] == {"count": 0, "total": 0, "rate": None, "low": None, "high": None}
    assert "No run has ended" in command("analyze", *story.save(tmp_path, ""), "--html", tmp_path / "r.html").out
    assert analyzed(story, tmp_path, "", "--until", "+2h")["outcomes"] == {"abandoned": 1}


def test_a_gzipped_array_on_standard_input_gives_the_same_report(tmp_path):
    story = shop(20)
    expected = analyzed(story, tmp_path, SHOP)
    packed = gzip.compress(json.dumps(story.events[::-1]).encode())
    piped = command("analyze", "--rules", tmp_path / "rules.yaml", "-", "--format", "json", stdin=packed)
    assert piped.json["scopes"]["shop"] == expected


def test_a_rejected_event_is_named_and_the_rest_are_reported(tmp_path):
    done = command("analyze", *Story().start().report("nope", 1).end().save(tmp_path, ""), "--format", "json")
    assert (done.json["rejected"], done.json["scopes"]["s"]["runs"]) == (1, 1)
    assert "events.jsonl:2" in done.err


def test_a_rejected_event_on_standard_input_is_named_by_its_line(tmp_path):
    story = Story().start().report("nope", 1).end()
    done = command("analyze", *story.save(tmp_path, "")[:2], "-", stdin=story.text().encode())
    assert "The first: stdin:2" in done.err


def test_a_misspelt_hop_is_not_called_met(tmp_path):
    rules = SHOP.replace("writer: {}}", "wirter: {}}")
    text = command("analyze", *shop(40).save(tmp_path, rules)).out
    assert "No run has the hop wirter." in text
    assert re.search(r"wirter .* never seen", text)


def test_users_text_stays_text_in_every_format(tmp_path):
    name = "=1+1 <script>alert(1)</script> [bold] \x1b[2J"
    files = Story().start(name).end(False).start().add("step", name=name, error="x").end(False).save(tmp_path, "")
    text, page, table = (command("analyze", *files, "--format", form).out for form in ("text", "html", "csv"))
    assert "[bold] \\x1b[2J" in text
    assert "\x1b" not in text
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert next(csv.DictReader(io.StringIO(table)))["run"].startswith("'=1+1")


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--scope", "t"], "It has 's'"),
        (["--within", "task"], "no ended run has the label"),
        (["--check-cost", "1"], "--failure-cost"),
        (["--catch", "2"], "not a share"),
        (["--data", "."], "Give one history"),
        (["missing.jsonl"], "no such file"),
        (["--html", "."], "cannot write"),
        (["--until", "soon"], "--until"),
    ],
)
def test_a_mistake_gets_a_message(tmp_path, flags, told):
    done = command("analyze", *Story().start().end().save(tmp_path, ""), *flags)
    assert (done.code, told in done.err) == (2, True), done.err


def test_the_page_is_self_contained_leads_with_its_findings_and_draws_inside_its_charts(tmp_path):
    page = command("analyze", *shop(120).save(tmp_path, SHOP), "--format", "html").out
    assert not re.search(r'src=|url\(|@import|href="[^#]', page)
    assert page.index("What stands out") < page.index("Objective of 90%: missed") < page.index("Success over time")
    charts = [ElementTree.fromstring(svg) for svg in re.findall(r'<svg class="chart".*?</svg>', page, re.DOTALL)]
    dots = [float(dot.get("cy")) for chart in charts for dot in chart.iter("circle")]
    assert (len(charts), 14 <= min(dots) < max(dots) <= 214) == (3, True)


def test_a_table_typed_with_full_width_digits_is_read_as_numbers(tmp_path):
    _, rules, _ = Story().save(tmp_path, QUALITY)
    table = "scope,run,time,type,state,value,outcome\ns,a,1772359200,state,q,０．７５,\ns,a,1772359201,end,,,success\n"
    report = command("analyze", "--rules", rules, "-", "--format", "json", stdin=table.encode()).json
    assert counts(report["scopes"]["s"]["verified"]) == (1, 1)
