"""`keystate token`, and the file that it keeps."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

from keystate.api.access.sign_in import Rates, TokenSignIn
from keystate.cli.commands.token import app
from keystate.cli.errors import CannotRun
from keystate.registry.tokens.file import TokenFile
from keystate.runtime.embedded.export import back_up
from tests.api.access.office import RULES
from tests.support.embedded import keystate
from tests.support.tokens import grant

SAMPLE = Path(__file__).with_name("samples") / "v1"
SAMPLE_SECRET = f"kst_00000001_{'0' * 40}"


@pytest.fixture
def token(tmp_path, monkeypatch):
    monkeypatch.setenv("KEYSTATE_DATA", str(tmp_path / "data"))
    monkeypatch.delenv("KEYSTATE_ETCD", raising=False)
    return lambda *arguments: CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def listed(token, *flags):
    return json.loads(token("list", "--format", "json", *flags).stdout)["tokens"]


def test_a_token_is_shown_once_and_stored_as_a_hash_for_its_owner_only(token, tmp_path):
    flags = "--scope", "a", "--scope", "b", "--speaks-for", "writer", "--expires", "90d"
    secret = token("create", "[bold]编辑", "--role", "agent", *flags).stdout.strip()
    file = tmp_path / "data" / "tokens.json"
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert secret[13:] not in file.read_text() + token("list").output + str(listed(token))
    assert token("list").stdout.splitlines()[1].split()[:6] == [
        secret[4:12],
        "[bold]编辑",
        "agent",
        "a,",
        "b",
        "writer",
    ]
    (stored,) = TokenFile(file.parent).read()
    assert stored.expires_at - stored.created_at == 90 * 86_400_000


def test_a_token_is_rotated_by_creating_its_namesake_and_revoking_it_by_id(token):
    old = token("create", "writer", "--role", "agent").stdout[4:12]
    second = token("create", "writer", "--role", "agent")
    assert f"writer also has {old}" in second.stderr
    with pytest.raises(CannotRun, match=f"writer has 2 active tokens.*{old}"):
        token("revoke", "writer")
    assert token("revoke", old).output == f"Revoked the token {old} of writer.\n"
    assert "Already revoked" in token("revoke", old).output
    assert [row["id"] for row in listed(token)] == [second.stdout[4:12]]
    assert "nobody can sign in" in token("revoke", "writer").stderr
    assert [row["status"] for row in listed(token, "--all")] == ["revoked"] * 2


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["create", "", "--role", "agent"], "NAME takes 1 to 200"),
        (["create", "a\x1b[2J", "--role", "agent"], "NAME takes 1 to 200"),
        (["create", SAMPLE_SECRET, "--role", "agent"], "NAME holds a token"),
        (["create", "a", "--role", "admin", "--speaks-for", "b"], "only for the role agent"),
        (["create", "a", "--role", "agent", "--speaks-for", "crew_*"], "a whole name"),
        (["create", "a", "--role", "agent", "--scope", ""], "--scope takes 1 to 200"),
        (["create", "a", "--role", "agent", "--scope", "a,b"], "repeat it"),
        (["create", "a", "--role", "agent", "--scope", "*"], "leave it out"),
        (["create", "a", "--role", "agent", "--expires", "soon"], "--expires: "),
        (["create", "a", "--role", "agent", "--expires", "0"], "above 0"),
        (["create", "a", "--role", "agent", "--data", __file__], "is not a folder"),
        (["list", "--data", "absent"], "There is no folder absent"),
        (["list", "--data", "a", "--etcd", "b"], "either --data"),
        (["revoke", "kept", "absent"], "No token has the id or name 'absent'"),
        (["revoke", SAMPLE_SECRET], "No token has the id or name '00000001'"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(token, arguments, problem):
    token("create", "kept", "--role", "viewer")
    with pytest.raises(CannotRun, match=problem):
        token(*arguments)
    assert [row["name"] for row in listed(token)] == ["kept"]


def test_it_does_not_guess_between_a_folder_and_etcd(token, monkeypatch):
    monkeypatch.setenv("KEYSTATE_ETCD", "127.0.0.1:1")
    with pytest.raises(CannotRun, match="Both KEYSTATE_DATA and KEYSTATE_ETCD"):
        token("list")


def test_writers_at_once_lose_no_token(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: grant(tmp_path, f"agent-{number}", "agent"), range(24)))
    assert len(TokenFile(tmp_path).read()) == 24


def test_the_stored_sample_still_signs_in(token):
    sign_in = TokenSignIn(Rates())
    sign_in.load(TokenFile(SAMPLE).read())
    caller = sign_in.authenticate(f"Bearer {SAMPLE_SECRET}")
    assert (caller.name, caller.scopes, caller.token.speaks_for) == ("crew", {"office"}, ("writer",))
    assert [row["status"] for row in listed(token, "--all", "--data", SAMPLE)] == ["active", "expired", "revoked"]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"format": 1', '"format": 2', "newer keystate"),
        ('"scopes"', '"scope"', "is damaged"),
        ('"agent"', '"root"', "is damaged"),
        ("{", "", "is damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_and_left_alone(token, tmp_path, old, new, problem):
    file = Path(shutil.copytree(SAMPLE, tmp_path / "data"), "tokens.json")
    file.write_text(spoilt := file.read_text().replace(old, new))
    with pytest.raises(CannotRun, match=problem):
        token("create", "a", "--role", "admin")
    assert file.read_text() == spoilt


def test_a_server_does_not_start_open_on_tokens_that_are_out_of_reach(tmp_path):
    (rules := tmp_path / "office.yaml").write_text(RULES)
    (tmp_path / "tokens.json").symlink_to(tmp_path / "not-mounted")
    done = keystate("serve", "--rules", rules, "--data", tmp_path, "--port", 0)
    assert (done.returncode, "tokens.json: No such file" in done.stderr) == (2, True)


def test_a_backup_holds_the_tokens(guarded, tmp_path):
    back_up(guarded.data, tmp_path / "copy")
    assert TokenFile(tmp_path / "copy").read() == TokenFile(guarded.data).read() != []
