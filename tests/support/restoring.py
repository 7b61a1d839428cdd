"""What a runtime does with the engine's changes, in a dict."""

from unittest.mock import patch

from keystate.engine import Partition
from keystate.engine.storage import journal


class Store(dict):
    def open(self, **options):
        # Reversed, because a store promises no order.
        return Partition(stored=reversed(self.items()), keep_changes=True, **options)

    def save(self, partition):
        for key, value in partition.take_changes():
            if value is None:
                self.pop(key, None)
            else:
                self[key] = value

    def pages(self):
        return {key: value for key, value in self.items() if key.part.startswith("journal/")}

    def drained(self):
        """What it would hold once a restored partition had saved every run that is behind."""
        store = Store(self)
        partition = store.open()
        with patch.object(journal, "FEWEST_SAVES", len(store)):
            store.save(partition)
        assert not store.pages()
        return store

    def parts(self, scope, run):
        return {key.part: value for key, value in self.items() if (key.scope, key.run) == (scope, run)}
