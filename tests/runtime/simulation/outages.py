"""When each part of keystate is down, as a seed picks it."""

from typing import NamedTuple

from tests.support.transcripts import ZERO

SHORTEST, LONGEST = 100, 600_000


class Outage(NamedTuple):
    part: str
    kind: str
    """In a `stall`, requests wait. Any other kind refuses them."""
    start: int
    end: int


class Outages(list):
    def __init__(self, random, kinds):
        """A few of any length, some hard on each other's heels, or the many short stalls of a busy machine."""
        time = ZERO + random.randint(2500, 6000)
        if random.random() < 0.1:
            part = random.choice(sorted({part for part, _ in kinds}))
            for _ in range(random.randint(10, 30)):
                self.append(Outage(part, "stall", time, time + random.randint(SHORTEST, 400)))
                time = self[-1].end + random.randint(30, 80)
            return
        for _ in range(random.choice((1, 1, 2, 3))):
            part, kind = random.choice(kinds)
            longest = random.choice((3000, 12_000, 12_000, 40_000, LONGEST))
            length = round(SHORTEST * (longest / SHORTEST) ** random.random() ** 0.5)
            # No process starts in less than a second.
            length = max(length, 1000) if kind in ("kill", "stop") else length
            start = max([time, *(other.end + 30 for other in self if other.part == part)])
            self.append(Outage(part, kind, start, start + length))
            time = max(start, start + length + random.choice((-length // 2, 50, 500, 3000)))

    @property
    def end(self):
        return max(outage.end for outage in self)

    def up_at(self, time, *parts):
        """The first instant from then on at which all these parts are up."""
        for outage in self:
            if outage.start <= time < outage.end and outage.part in parts:
                return self.up_at(outage.end, *parts)
        return time

    def refusal(self, start, end, part):
        """The outage that fails a request which is under way for that time."""
        for outage in self:
            if outage.kind != "stall" and outage.part == part and outage.start <= end and start < outage.end:
                return outage
        return None
