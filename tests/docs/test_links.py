import os
import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tests.support import ROOT
from tests.support.manual import PAGES, inline, tokens


def links(page):
    """The file and the anchor of each link within the project."""
    for token in inline(page, "link_open", "image"):
        url = urlsplit(token.attrs.get("href") or token.attrs["src"])
        if not url.scheme:
            yield os.path.normpath(Path(page).parent / unquote(url.path)) if url.path else page, unquote(url.fragment)


def anchors(page):
    """As GitHub makes them."""
    headings = [text.content for start, text in pairwise(tokens(page)) if start.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading_of_the_project():
    broken = [
        f"{page}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if file.startswith("..") or not (ROOT / file).exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    listed = {file for file, _ in links("docs/README.md")} | {"docs/README.md"}
    assert {page for page in PAGES if page.startswith("docs/")} - listed == set()


def test_the_pages_that_the_source_names_exist():
    sources = [path.read_text("utf-8") for path in (ROOT / "services/keystate").rglob("*.py")]
    named = {page for text in sources for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert named - set(PAGES) == set()
