"""Which actions may have been paged under their own id just before a crash. Pure.

A page is sent before it is saved. Sources are read in any order, so after a crash the action that had opened a page
can join another one. Nobody can know whether it did, so that other page's resolve names it too.
"""

from collections import Counter, defaultdict

from keystate.executor.stored import Member, Page


class Repeats:
    """Follows the pages from a start until the first message is sent, which is when input may be coming again."""

    def __init__(self) -> None:
        self._sources: defaultdict[str, set[int]] = defaultdict(set)
        self._open: Counter[tuple[str, int]] = Counter()
        self._admitted: set[tuple[str, int]] = set()
        self._known: set[str] = set()

    def hold(self, member: Member) -> None:
        self._sources[member.page_key].add(member.source)
        self._open[member.page_key, member.source] += 1

    def let_go(self, member: Member) -> None:
        self._open[member.page_key, member.source] -= 1

    def orphan(self, member: Member) -> None:
        if member.maybe_paged:
            self._known.add(member.action.id)

    def admit(self, page: Page, action: str, source: int) -> bool:
        """Whether the action that now comes to this page may have had a page of its own."""
        place = page.key, source
        # A source keeps its order. An earlier action of it that is open, or as recent, had a page for this one to join.
        follows = place in self._admitted or self._open[place] > 0
        self._admitted.add(place)
        mixed = bool({page.source, *self._sources[page.key]} - {source})
        return action != page.action.id and (action in self._known or (mixed and not follows))
