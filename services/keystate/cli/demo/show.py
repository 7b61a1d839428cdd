"""Plays the scenes one after another, and tells each from the records that the server really wrote."""

import logging
import os
import shlex
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

import msgspec
from rich.console import Console
from rich.text import Text

from keystate import Aborted, Client, KeystateError
from keystate.cli.demo.agents import ENCORE, STORY, Scene
from keystate.cli.demo.server import SCOPE
from keystate.cli.errors import CannotRun
from keystate.cli.output.timeline import Timeline
from keystate.messages.records import ActionRecord, Record, RunRecord, kind_of
from keystate.sdk.transport.http import HttpLink
from keystate.sdk.transport.link import LinkError, Stop

_LONGEST_SCENE = 90
_REJECTED = (
    "The server rejected the demo's events. Does it have the rules of --print-rules? If it has tokens, "
    "KEYSTATE_TOKEN must be one from: keystate token create demo --role agent --speaks-for '*'"
)


class Performance:
    """One scene's run: its agents in a thread, and how far its records have been told."""

    def __init__(self, scene: Scene, run: str, client: Client) -> None:
        self.scene = scene
        self.run = run
        self.seq = 0
        self.shown = scene.shown_from is None
        self.ended = self.called_people = False
        self.failure: Exception | None = None
        threading.Thread(target=self._act, args=(client,), daemon=True).start()

    def _act(self, client: Client) -> None:
        labels = {"scene": self.scene.name, "scripted": True}
        run = client.start(SCOPE, self.run, agent="orchestrator", invariants={"photo_budget": 500}, labels=labels)
        try:
            with suppress(Aborted), run:
                self.scene.play(run)
        except (KeystateError, TimeoutError) as error:
            self.failure = error


class Show:
    def __init__(self, url: str, console_url: str) -> None:
        logging.getLogger("keystate").setLevel(logging.CRITICAL)  # The timeline tells all that the SDK would warn of.
        self._console_url = console_url
        self._client = Client(url, exit_timeout=1)
        self._link = HttpLink(url, os.environ.get("KEYSTATE_TOKEN"), None)
        self._console = Console(highlight=False, soft_wrap=True)
        self._timeline = Timeline()
        self._tag = os.urandom(2).hex()  # An id stays taken after its run ends, and the history may be an old one.
        self._performances: list[Performance] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()
        self._link.close()

    def play(self, stay: bool) -> None:
        self._say(("keystate demo", "bold"))
        self._say("The server and its judgements are real. The agents are scripted: no model is called.")
        self._say("Console: ", (f"{self._console_url}/", "cyan underline"))
        scenes = STORY + ENCORE if stay else STORY
        for number, scene in enumerate(scenes, 1):
            self._say()
            self._say((f"{number}/{len(scenes)}  {scene.title}", "bold"), "  ", (scene.story, "italic"))
            self._perform(scene)
        print(*self._timeline.summary(), sep="\n", flush=True)
        if stay:
            self._invite()
            self._follow()

    def farewell(self, data: Path | None) -> None:
        if data:
            self._say(f"\nThe history is kept. Read it with: keystate export --data {shlex.quote(str(data))} --records")

    def _perform(self, scene: Scene) -> None:
        performance = Performance(scene, f"{scene.name}-{self._tag}", self._client)
        self._performances.append(performance)
        deadline, problem = time.monotonic() + _LONGEST_SCENE, "it took too long"
        while not (performance.ended or (scene.waits_for and performance.called_people)):
            time.sleep(0.05)
            try:
                self._tell(performance)
            except LinkError as error:
                problem = str(error)
            if self._client.stats.rejected:
                raise CannotRun(_REJECTED)
            if performance.failure or time.monotonic() > deadline:
                raise CannotRun(f"The run {performance.run} did not go as scripted: {performance.failure or problem}")
        time.sleep(0.4)  # A breath between scenes, in which a run that called people may still end.
        with suppress(LinkError):
            self._tell(performance)

    def _invite(self) -> None:
        self._say()
        self._say(("Your turn.", "bold"), " These wait for a person:")
        for performance in self._waiting():
            link = f"{self._console_url}/#/runs/{SCOPE}/{quote(performance.run)}"
            self._say(f"  {performance.scene.waits_for:<44}", (link, "cyan underline"))
        self._say(("What you do is told below. Ctrl-C stops the demo.", "dim"), "\n")

    def _follow(self) -> None:
        while True:
            time.sleep(0.3)
            for performance in self._waiting():
                with suppress(LinkError):
                    self._tell(performance)

    def _waiting(self) -> list[Performance]:
        return [performance for performance in self._performances if performance.scene.waits_for]

    def _tell(self, performance: Performance) -> None:
        page, _ = self._link.records({(SCOPE, performance.run): performance.seq}, (), 0, Stop(), 10)
        for record in msgspec.convert(page, list[Record]):
            performance.seq = record.seq or performance.seq
            performance.shown |= kind_of(record) == performance.scene.shown_from
            performance.ended |= isinstance(record, RunRecord) and record.status == "ended"
            if isinstance(record, ActionRecord):
                performance.called_people |= record.for_people
            lines = self._timeline.lines(record)
            if performance.shown and kind_of(record) != "pinned":
                print(*lines, sep="\n", flush=True)

    def _say(self, *parts: str | tuple[str, str]) -> None:
        self._console.print(Text.assemble(*parts))
