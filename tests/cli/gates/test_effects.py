import pytest

SETTLE = ("effects", "settle", "--as", "olga")


def send(desk):
    desk.claim("planned", amount=5)
    desk.claim("sent", amount=5)


@pytest.mark.parametrize(("typed", "receipt"), [("00123", "00123"), ('{"id": 7}', {"id": 7})])
def test_an_effect_in_human_review_is_listed_and_settled_even_after_its_run(desk, typed, receipt):
    send(desk)
    desk.claim("unknown", amount=5)
    desk.send(type="end", outcome="failure")
    assert "refund, human_review" in desk.command("effects", "list", "--run", desk.run)[1]
    assert desk.on_effect(*SETTLE, "--receipt", typed, "--note", "seen at the bank") == (0, "p1 is confirmed.\n")
    record = desk.server.records("refunds", desk.run, "effect")[-1]
    assert (record["agent"], record["receipt"], record["note"]) == ("olga", receipt, "seen at the bank")
    assert desk.command("effects", "list", "--run", desk.run) == (0, "No effect is unsettled.\n")
    assert "refund, confirmed" in desk.command("effects", "list", "--run", desk.run, "--status", "all")[1]


def test_what_may_be_on_its_way_is_not_written_off_by_accident(desk):
    send(desk)
    assert "would then happen twice" in desk.on_effect(*SETTLE, "--not-committed")[1]
    assert desk.on_effect(*SETTLE, "--not-committed", "--force") == (0, "p1 is not_committed.\n")


def test_what_was_sent_twice_is_written_off_only_for_its_latest_sending(desk):
    send(desk)
    desk.claim("not_committed")
    send(desk)
    desk.claim("unknown")
    assert "add --send 2" in desk.on_effect(*SETTLE, "--not-committed")[1]
    code, said = desk.on_effect(*SETTLE, "--not-committed", "--send", 1)
    assert (code, desk.status()) == (1, "human_review")
    assert "the latest is send 2" in said
    assert desk.on_effect(*SETTLE, "--not-committed", "--send", 2) == (0, "p1 is not_committed.\n")


def test_a_mistake_changes_nothing(desk):
    desk.claim("planned", amount=5)
    assert desk.on_effect(*SETTLE, "--receipt", "r") == (1, "p1 is authorized, so there is nothing to settle.\n")
    assert desk.on_effect(*SETTLE)[0] == desk.on_effect(*SETTLE, "--receipt", "r", "--not-committed")[0] == 2
    assert desk.command("effects", "list", "--status", "lost")[0] == 2
    assert desk.status() == "authorized"
    desk.claim("sent", amount=5)
    assert desk.on_effect(*SETTLE, "--receipt", "") == (1, "Refused:\n  a confirmation needs a receipt\n")
