"""What a runtime does with the engine's changes, in a dict."""

from keystate.engine import Partition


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

    def parts(self, scope, run):
        return {key.part: value for key, value in self.items() if (key.scope, key.run) == (scope, run)}
