"""How the console's files are served."""

import re

import pytest

from keystate.api.console import STATIC
from scripts.vendor_console import LIBRARIES, VENDOR, listing


def test_the_policy_allows_only_the_consoles_own_files(server):
    policy = server.http.get("/").headers["content-security-policy"]
    directives = dict(directive.split(" ", 1) for directive in policy.split("; "))
    assert directives["default-src"] == directives["frame-ancestors"] == "'none'"
    assert set(directives.values()) == {"'none'", "'self'", "'script'"}


def test_a_file_is_sent_again_only_if_it_has_changed(server):
    first = server.http.get("/console/js/main.js")
    assert first.headers["content-type"].startswith("text/javascript")
    assert server.http.get("/console/js/main.js", headers={"If-None-Match": first.headers["etag"]}).status_code == 304
    assert server.http.get("/console/js/main.js", headers={"If-None-Match": '"old"'}).content == first.content


@pytest.mark.parametrize("name", ["absent.js", "js", "", "%2E%2E/__init__.py", "js/%00"])
def test_nothing_else_is_served(server, name):
    response = server.http.get(f"/console/{name}")
    assert response.status_code == 404
    assert "the console has no file" in response.json()["error"]


def test_every_import_is_a_file_that_is_shipped():
    imports = [
        (script, target)
        for script in STATIC.rglob("*.js")
        for target in re.findall(
            r"""(?m)^(?:import|export|\})[^;\n]*\bfrom ?["']([^"']+)["']""", script.read_text("utf-8")
        )
    ]
    assert imports
    assert [(script.name, target) for script, target in imports if not (script.parent / target).is_file()] == []


def test_each_library_has_its_licence_and_is_listed_with_its_version():
    assert {folder.name for folder in VENDOR.iterdir() if folder.is_dir()} == {each.folder for each in LIBRARIES}
    assert all((VENDOR / each.folder / "LICENSE").stat().st_size for each in LIBRARIES)
    assert (VENDOR / "README.md").read_text() == listing()
