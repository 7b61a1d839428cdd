"""The project's Markdown pages, and the examples in them."""

from functools import cache

from markdown_it import MarkdownIt

from tests.support import ROOT

PAGES = [
    "README.md",
    "examples/README.md",
    "schemas/README.md",
    *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md")),
]


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))


def blocks(page, *languages):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info in languages]


def pages_with(*languages):
    return [page for page in PAGES if blocks(page, *languages)]


def inline(page, *types):
    return [child for token in tokens(page) for child in token.children or () if child.type in types]
