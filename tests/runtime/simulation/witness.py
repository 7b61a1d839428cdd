"""What the world outside the server has been told, and the promises that are checked against it."""

from contextlib import closing

from keystate.engine import Partition
from keystate.messages.log import Rejection
from keystate.messages.records import ActionRecord, decode_record, encode_record
from keystate.runtime.embedded.database import open_to_read
from keystate.runtime.embedded.export import stored_entries, stored_records
from tests.support.restoring import Store


def _of_runs(state):
    """Without what is remembered of ended runs, which is swept when time passes."""
    return {key: value for key, value in state.items() if key.run and key.part != "ended"}


class Witness:
    def __init__(self, folder):
        self.folder = folder
        self.accepted, self.told = set(), set()
        self.ids, self.firings = {}, {}
        self.deliveries = {}
        """Each (channel, kind, action id) that got through, in the order of its first arrival."""

    def answered(self, batches, records):
        self.accepted.update(e.id for batch in batches for e in batch.entries if not isinstance(e, Rejection))
        self.told.update(map(encode_record, records))
        for record in records:
            if isinstance(record, ActionRecord):
                self._see(record)

    def received(self, message):
        self._see(message.action)
        self.deliveries.setdefault((message.channel, message.kind, message.action.id), message)

    def check_nothing_is_lost(self):
        assert self.accepted <= {getattr(entry, "id", None) for entry in stored_entries(self.folder)}
        assert self.told <= set(self._stored())

    def check_the_log_gives_the_records_and_the_state(self, stored):
        replayed, wanted = Partition(keep_changes=True), Store()
        records = [encode_record(record) for entry in stored_entries(self.folder) for record in replayed.apply(entry)]
        assert records == list(stored_records(self.folder))
        wanted.save(replayed)
        assert _of_runs(Store(stored).drained()) == _of_runs(wanted)

    def check_all_is_delivered(self, channels):
        self.check_nothing_is_lost()
        records = list(map(decode_record, self._stored()))
        actions = [record for record in records if isinstance(record, ActionRecord)]
        closed = {action for record in records for action in getattr(record, "actions", ())}
        for action in actions:
            self._see(action)
            assert action.command != "quarantined", action.reason
        assert len({action.id for action in actions}) == len(actions)
        assert {action for _, _, action in self.deliveries} <= {action.id for action in actions}

        for action in actions:
            if action.for_people:
                assert ("pager", "page", action.id) in self.deliveries
                assert (("pager", "resolve", action.id) in self.deliveries) == (action.id in closed)
            for agent in channels.instructed(action):
                needless = action.id in closed and not (action.type == "abort" or action.mode or action.skip)
                assert needless or (agent, "instruction", action.id) in self.deliveries
        self._check_order(actions)

    def _check_order(self, actions):
        place, latest = {action.id: n for n, action in enumerate(actions)}, {}
        for (channel, kind, action), message in self.deliveries.items():
            if kind == "instruction":
                lane = channel, message.action.run, message.action.target
                assert latest.get(lane, -1) < place[action]
                latest[lane] = place[action]

    def _see(self, action):
        """A firing has one id, and an id is of one firing."""
        firing = action.run, action.seq, action.time, action.policy or action.command, action.parameters.get("hop")
        if action.run is not None:
            assert self.ids.setdefault(firing, action.id) == action.id
        assert self.firings.setdefault(action.id, firing) == firing

    def _stored(self):
        with closing(open_to_read(self.folder)) as db:
            return [body for (body,) in db.execute("SELECT body FROM records ORDER BY id")]
