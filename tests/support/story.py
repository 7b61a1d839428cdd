"""One run on the bare engine, told event by event."""

from keystate.engine import describe
from keystate.messages.events import EffectEvent
from keystate.messages.log import Tick
from keystate.messages.records import kind_of
from tests.support.restoring import Store
from tests.support.transcripts import RUN, SCOPE, ZERO, event, rules


class Story:
    def __init__(self, body):
        self.store = Store()
        self.partition = self.store.open()
        self.partition.apply(rules(body))
        self.records = []

    def send(self, seconds=0, **fields):
        entry = event(ZERO + seconds * 1000, fields)
        self.records += self.partition.apply(self.partition.claim_key(entry) if type(entry) is EffectEvent else entry)

    def wait(self, seconds):
        self.records += self.partition.apply(Tick(received=ZERO + seconds * 1000))

    def of(self, kind):
        return [record for record in self.records if kind_of(record) == kind]

    def standing(self):
        self.store.save(self.partition)
        return describe(self.partition.scopes[SCOPE], RUN, self.store.parts(SCOPE, RUN), self.partition.clock)

    def restart(self):
        self.store.save(self.partition)
        self.partition = self.store.open()

    def fired(self):
        return [action.policy or action.command for action in self.of("action")]
