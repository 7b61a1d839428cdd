import json
from pathlib import Path

import pytest

from keystate.cli.commands.rules import push as push_command
from tests.support.etcd_rules import PATTERN, scope_text
from tests.support.servers import free_port

pytestmark = pytest.mark.cluster

TEST = """\
version: 1
tests:
  - name: three quarters is enough
    timeline:
      - {state: quality, value: 0.75}
      - expect: {states: {quality: healthy}}
"""
EDGE = "edges:\n  onward:\n    schema: {{type: object, required: [{required}]}}\n"
USES = "use: [common]\n"


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def versions(rules, scope="content"):
    return json.loads(rules("history", scope, "--format", "json").out)["versions"]


def test_a_first_push_the_same_again_and_an_edit_just_work(rules, etcdctl):
    save("mine/content.test.yaml", TEST)
    file = save("mine/content.yaml", scope_text(0.7))
    assert rules("push", "--dry-run", file).out == "rules/content: would be pushed\n"
    assert rules("push", file) == (0, "rules/content: pushed, version 1, 1 test passed\n", "")
    assert rules("push", "mine", "--author", "someone else").out.startswith("rules/content: unchanged, version 1")
    assert rules("push", save(file, scope_text(0.6))).code == 0
    assert etcdctl.get("rules/content") == scope_text(0.6)
    assert [version["number"] for version in versions(rules)] == [2, 1]


def test_one_invalid_scope_or_failed_test_stops_the_whole_push(rules, etcdctl):
    save("mine/other.yaml", scope_text(name="other"))
    save("mine/content.yaml", scope_text("valu"))
    invalid = rules("push", "mine")
    assert invalid.code == 1
    assert "mine/content.yaml:5:" in invalid.err
    save("mine/content.yaml", scope_text(0.9))
    save("mine/content.test.yaml", TEST)
    failed = rules("push", "mine")
    assert failed.code == 1
    assert "three quarters is enough" in failed.err
    assert etcdctl.get("rules/other") == ""


def test_an_edit_by_etcdctl_is_not_overwritten_until_it_is_pulled(rules, etcdctl):
    file = save("mine/article.yaml", scope_text(1))
    rules("push", file)
    etcdctl.put("rules/content", scope_text(2))
    refused = rules("push", file)
    assert (refused.code, etcdctl.get("rules/content")) == (1, scope_text(2))
    assert "another client" in refused.err
    difference = rules("diff", file)
    assert difference.code == 1
    assert "-    criteria: {healthy: value >= 2}\n+    criteria: {healthy: value >= 1}" in difference.out

    assert rules("pull", "--to", "mine").out == "mine/article.yaml: pulled, version 2\n"
    assert rules("diff", file) == (0, "etcd holds the same.\n", "")
    assert rules("push", save(file, scope_text(3))).code == 0


def test_a_colleagues_push_needs_force_and_stays_in_the_history(rules):
    rules("push", save("ann/content.yaml", scope_text(1)), "--author", "ann")
    refused = rules("push", save("bob/content.yaml", scope_text(2)), "--author", "bob")
    assert refused.code == 1
    assert "written by ann" in refused.err
    assert rules("push", "bob", "--author", "bob", "--force").code == 0
    assert [(each["author"], each["text"]) for each in versions(rules)] == [
        ("bob", scope_text(2)),
        ("ann", scope_text(1)),
    ]


def test_a_fresh_checkout_may_follow_its_authors_push_but_a_stale_one_may_not(rules):
    rules("push", save("first/content.yaml", scope_text(1)))
    assert rules("push", save("second/content.yaml", scope_text(2))).code == 0
    assert rules("push", save("first/content.yaml", scope_text(3))).code == 1


def test_an_edit_during_a_push_is_not_overwritten(rules, etcdctl, monkeypatch):
    write = push_command.write

    async def overtaken(*arguments):
        etcdctl.put("rules/content", scope_text(2))
        return await write(*arguments)

    monkeypatch.setattr(push_command, "write", overtaken)
    assert rules("push", save("content.yaml", scope_text(1))).code == 1
    assert etcdctl.get("rules/content") == scope_text(2)


def test_a_contract_is_not_broken_without_notice(rules):
    file = save("content.yaml", scope_text(more=EDGE.format(required="a")))
    rules("push", file)
    refused = rules("push", save(file, scope_text(more=EDGE.format(required="a, b"))))
    assert refused.code == 1
    assert "onward" in refused.err
    assert rules("push", file, "--allow-breaking").code == 0
    notice = "    contract_version: 2\n    deprecated: {1: 2099-01-01}\n"
    assert rules("push", save(file, scope_text(more=EDGE.format(required="a, b, c") + notice))).code == 0


def test_patterns_travel_with_their_scopes_and_may_not_break_others(rules, etcdctl):
    pattern = save("mine/patterns/common.yaml", PATTERN.format(bound=1))
    rules("push", save("mine/content.yaml", scope_text(more=USES)))
    assert rules("push", save("theirs/other.yaml", scope_text(name="other", more=USES))).code == 0
    save(pattern, PATTERN.format(bound=2))
    assert "rules/other: changed too, to version 2" in rules("push", "mine").out
    broken = rules("push", save(pattern, PATTERN.format(bound="valu")))
    assert (broken.code, etcdctl.get("patterns/common")) == (1, PATTERN.format(bound=2))

    assert "pull content --version 1" in rules("rollback", "content").err
    rules("pull", "content", "--version", 1, "--to", "old")
    assert rules("push", "old").code == 0
    assert etcdctl.get("patterns/common") == PATTERN.format(bound=1)


def test_list_shows_a_refused_edit_and_rollback_undoes_it(rules, etcdctl):
    file = save("content.yaml", scope_text(1))
    rules("push", file)
    rules("push", save(file, scope_text(2)))
    etcdctl.put("rules/content", scope_text("valu"))
    listed = rules("list").out
    assert "REFUSED, version 2 runs" in listed
    assert "rules/content:5:" in listed
    assert rules("rollback", "content").out == "rules/content: rolled back to version 2, as version 4\n"
    assert rules("rollback", "content", 3).code == 1
    assert rules("rollback", "content", 1).code == 0
    assert etcdctl.get("rules/content") == scope_text(1)
    assert "+    criteria: {healthy: value >= 1}" in rules("history", "content", 5).out
    assert rules("push", save(file, scope_text(3))).code == 0
    etcdctl.delete("rules/content")
    assert json.loads(rules("list", "--format", "json").out) == {"scopes": []}
    rules("rollback", "content")
    assert etcdctl.get("rules/content") == scope_text(3)


def test_pull_keeps_edits_that_were_not_pushed(rules):
    file = save("rules/content.yaml", scope_text(1))
    rules("push", file)
    save(file, scope_text(2))
    assert rules("pull").code == 1
    assert Path(file).read_text() == scope_text(2)
    assert rules("pull", "--force").code == 0
    assert Path(file).read_text() == scope_text(1)


def test_a_key_stays_text_in_the_terminal_and_in_file_names(rules, etcdctl, tmp_path):
    etcdctl.put("rules/../../\x1b[2Jout", "nonsense")
    assert "\x1b" not in rules("list").out
    rules("pull", "--to", "deep/er")
    assert [file.parent for file in tmp_path.rglob("*.yaml")] == [tmp_path / "deep/er"]


def test_more_scopes_than_one_transaction_holds(rules):
    for number in range(70):
        save(f"many/{number}.yaml", f"version: 1\nscope: s{number}\n")
    assert rules("push", "many").out.count("pushed, version 1") == 70


def test_what_cannot_run_says_why(rules):
    rules("push", save("content.yaml", scope_text()))
    for arguments, advice in (
        (["list", "--etcd", f"127.0.0.1:{free_port()}"], "connection refused"),
        (["list", "--etcd", "host:port"], "--etcd: 'host:port' is not an address"),
        (["history", "contnt"], "Did you mean 'content'?"),
        (["rollback", "content"], "no earlier good version"),
        (["rollback", "content", 9], "keystate rules history content"),
        (["pull", "--to", "content.yaml"], "Cannot write"),
    ):
        ran = rules(*arguments)
        assert ran.code == 2
        assert advice in ran.err
