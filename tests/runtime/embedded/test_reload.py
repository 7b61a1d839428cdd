from tests.runtime.embedded.shop import RULES, assert_replays, report
from tests.support.embedded import Server, eventually


def save(path, text):
    draft = path.with_name(".draft")
    draft.write_text(text)
    draft.replace(path)


def test_edits_apply_to_live_runs_and_a_broken_one_is_refused_even_across_a_restart(tmp_path):
    def quality(run):
        return server.standing("shop", run)["states"]["quality"]["status"]

    def scopes():
        return server.get("/v1/scopes")

    with Server(tmp_path, RULES, "--gap", "10m") as server:
        server.send(report("a", 0.8))
        stricter = RULES.replace("0.7", "0.9")
        save(server.rules, stricter)
        eventually(lambda: quality("a") == "degraded")

        save(server.rules, RULES.replace("quality.degraded", "qualty.degraded"))
        (refused,) = eventually(lambda: scopes()["refused"])
        assert refused["scope"] == "shop"
        assert refused["errors"][0].startswith(f"{server.rules}:20:")
        assert "qualty" in server.log()
        server.kill()
        server.start()
        server.send(report("b", 0.8))
        assert (quality("b"), scopes()["refused"]) == ("degraded", [refused])

        save(server.rules, stricter)
        eventually(lambda: not scopes()["refused"])
        detail = server.get("/v1/scopes/shop")
        assert [each["text"] for each in detail["history"]] == [stricter, RULES]
        assert [each["standing"] for each in detail["refused"]] == [False]

        save(server.rules.with_name("other.yaml"), "version: 1\nscope: other\n")
        server.rules.unlink()
        eventually(lambda: [row["deleted"] for row in scopes()["scopes"]] == [False, True])
        server.send(report("a", 0.95))
        assert quality("a") == "healthy"
        assert_replays(server.data)
