from tests.runtime.embedded.shop import RULES, end, event, of_kind, refund, report


def test_runs_are_listed_by_risk_and_filtered(shared_server, run):
    names = {name: f"{run}/{name}" for name in ("fine", "weak", "lost", "done")}
    shared_server.send(
        *(event(each, "start", labels={"test": run, "rush": name == "weak", "n": 7}) for name, each in names.items()),
        *(report(names[name], value) for name, value in {"fine": 0.9, "lost": 0.1, "weak": 0.5, "done": 1}.items()),
        end(names["done"]),
    )

    def listed(*labels, **filters):
        page = shared_server.get("/v1/runs", label=[f"test={run}", *labels], **filters)
        return [row["run"].rpartition("/")[2] for row in page["runs"]], page["total"]

    assert listed() == (["lost", "weak", "fine", "done"], 4)
    assert listed(order="recent") == (["done", "lost", "weak", "fine"], 4)
    assert listed(limit=2, offset=1) == (["weak", "fine"], 4)
    assert listed(offset=9) == ([], 4)
    assert listed(status="open", scope="shop") == (["lost", "weak", "fine"], 3)
    assert listed(status="paused") == listed(risk="critical") == listed(search="/LOS") == (["lost"], 1)
    assert listed(outcome="success") == listed(status="ended") == (["done"], 1)
    assert listed("rush=true", "n=7") == (["weak"], 1)
    assert listed(scope="other") == listed(search="%") == ([], 0)


def test_what_needs_a_person_comes_and_goes(shared_server, run):
    def needs():
        return [need for need in shared_server.get("/v1/needs", limit=1000)["needs"] if need["run"].startswith(run)]

    paused, asking, lost = (f"{run}/{number}" for number in range(3))
    shared_server.send(report(paused, 0.1))
    (gate,) = of_kind(shared_server.send(refund(asking, "planned", 500, evidence={"order": 7})), "gate")
    shared_server.send(*(refund(lost, status, 5) for status in ("planned", "sent", "unknown")), end(lost))
    assert [(need["kind"], need["run"], need["owner"], need["causes"]) for need in needs()] == [
        ("paused", paused, "storefront", ["quality"]),
        ("approval", asking, "finance", []),
        ("effect", lost, "finance", []),
    ]
    assert "quality" in needs()[0]["reason"]
    (approval,) = shared_server.get("/v1/approvals", run=asking)["effects"]
    assert (approval["intent"], approval["planned_by"]) == ({"amount": 500}, "clerk")
    assert approval["detail"]["evidence_hash"]
    (unsettled,) = shared_server.get("/v1/effects", run=lost, status="unsettled")["effects"]
    assert (unsettled["status"], unsettled["intent"]) == ("human_review", {"amount": 5})

    shared_server.send(event(paused, "control", command="claim", agent="ada"))
    assert needs()[0]["claimed_by"] == "ada"
    decision = event(asking, "approval", effect="r1", decision="approve", intent_hash=gate["intent_hash"], agent=run)
    shared_server.send(
        event(paused, "control", command="resume", agent="ada"),
        *[decision | {"id": "once"}] * 2,
        refund(lost, "confirmed", 5, receipt="bank-1"),
    )
    assert needs() == []
    assert shared_server.get("/v1/decisions", reviewer=run, scope="shop", name="refund")["last_hour"] == 1
    assert shared_server.get("/v1/decisions", reviewer=run, name="payment")["last_hour"] == 0


def test_status_objectives_and_metrics_count_runs(shared_server, run):
    def counted():
        (objective,) = shared_server.get("/v1/objectives")["objectives"]
        counts = shared_server.get("/v1/status")["scopes"]["shop"]
        return counts["live"], counts["paused"], counts["ended"], objective["runs"], objective["bad"]

    before = counted()
    shared_server.send(report(run, 0.1), report(f"{run}/2", 0.9), end(f"{run}/2"), end(f"{run}/3", "failure"))
    after = counted()
    assert [now - then for now, then in zip(after, before, strict=True)] == [1, 1, 2, 2, 1]
    metrics = shared_server.http.get("/metrics").text.splitlines()
    assert f'keystate_slo_runs{{hop="",scope="shop"}} {after[3]}.0' in metrics
    assert f"keystate_live_runs {after[0]}.0" in metrics


def test_scopes_show_their_rules(shared_server):
    (row,) = shared_server.get("/v1/scopes")["scopes"]
    detail = shared_server.get("/v1/scopes/shop")
    assert (row["scope"], row["owner"], row["deleted"]) == ("shop", "storefront", False)
    assert (detail["text"], [each["revision"] for each in detail["history"]]) == (RULES, [row["revision"]])


def test_the_server_says_that_it_is_alive_and_ready(shared_server):
    assert shared_server.get("/healthz") == {"status": "ok"}
    assert shared_server.get("/readyz")["ready"] is True
    assert "openapi.json" in shared_server.http.get("/docs").text
