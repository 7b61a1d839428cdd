"""Every key of the notification settings. Each single value arrives as the text that was written.

The file can hold secrets, so no error quotes a value unless it is plainly a name.
"""

# Pydantic copies each default, so a list is a safe one.

import re
import ssl
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from keystate.executor.settings import secrets
from keystate.messages.times import HOUR, MINUTE, parse_duration
from keystate.rules.problems import suggestion
from keystate.rules.syntax.fields import listed


class Context(NamedTuple):
    folder: Path
    channels: Collection[str]


def unknown(what: str, given: str, known: Collection[str]) -> str:
    named = f" {given!r}" if re.fullmatch(r"[\w-]{1,24}", given) else ""
    return f"unknown {what}{named}. {suggestion(given, known)}"


def _secret(parse: Callable[[str], Any]) -> BeforeValidator:
    def read(given: Any, info: ValidationInfo[Context]) -> Any:
        match given:
            case str() if re.search(r"\$\{\w+\}|^\$[A-Z_]+$", given):
                raise ValueError("variables are not expanded in a value. Put all of it in one, and write {env: NAME}")
            case str():
                return parse(given)
            case {"env": str(name), **others} if not others:
                return parse(secrets.from_environment(name))
            case {"file": str(name), **others} if not others:
                return parse(secrets.from_file(info.context.folder / name))
        raise ValueError("give a value, {env: NAME} or {file: PATH}")

    return BeforeValidator(read)


def _duration(given: object) -> int:
    with suppress(ValueError):
        if length := parse_duration(given):
            return length
    raise ValueError("expected a duration above zero, like 250ms, 30s, 10m or 1h30m")


def _name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise ValueError("a name is up to 64 letters, digits, dots, hyphens and underscores. Rename this one")
    return name


def _channel(name: str, info: ValidationInfo[Context]) -> str:
    if name not in info.context.channels:
        raise ValueError(unknown("channel", name, info.context.channels))
    return name


def _console_url(text: str) -> str:
    if re.search(r"[@#?]", secrets.http_url(text)):
        raise ValueError("this goes into every page. Leave out any password, query and fragment")
    return text


def _certificates(name: str, info: ValidationInfo[Context]) -> str:
    try:
        ssl.create_default_context(cafile=info.context.folder / name)
    except (OSError, ValueError):
        raise ValueError("cannot read certificates from this file. It must exist and be in PEM format") from None
    return str(info.context.folder / name)


Listed = BeforeValidator(listed)
MayBeBlank = BeforeValidator(lambda given: {} if given is None else given)
Name = Annotated[str, AfterValidator(_name)]
ChannelName = Annotated[str, AfterValidator(_channel)]
Duration = Annotated[int, BeforeValidator(_duration)]
Filter = Annotated[list[str], Field(min_length=1), Listed]
SigningKeys = Annotated[list[Annotated[bytes, _secret(secrets.signing_key)]], Listed]
Headers = dict[Annotated[str, AfterValidator(secrets.header_name)], Annotated[str, _secret(secrets.header_value)]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)

    @field_validator("*")
    @classmethod
    def _not_blank(cls, given: object) -> object:
        """A blank `ca_file` or `fallback` is a slip, not a wish for the default."""
        if given is None:
            raise ValueError("expected one value here")
        return given


class Sending(Section):
    """A key that is left out gets the default of `model.Channel`."""

    url: Annotated[str, _secret(secrets.http_url)]
    timeout: Duration | None = None
    concurrency: Annotated[int, Field(ge=1, le=256)] | None = None
    give_up_after: Duration | None = None


class Paging(Sending):
    fallback: ChannelName | None = None
    fallback_after: Duration | None = None
    group: bool | None = None
    settle: Duration | None = None
    update_every: Duration | None = None


class Http(Sending):
    headers: Annotated[Headers, MayBeBlank] = {}
    ca_file: Annotated[str, AfterValidator(_certificates)] | None = None


class Webhook(Paging, Http):
    type: Literal["webhook"]
    secret: SigningKeys = []


class Alertmanager(Paging, Http):
    type: Literal["alertmanager"]
    refresh_every: Duration = MINUTE


class Apprise(Paging):
    type: Literal["apprise"]
    url: Annotated[str, _secret(secrets.apprise_url)]
    concurrency: Annotated[int, Field(ge=1, le=256)] = 2


PageChannel = Annotated[Webhook | Alertmanager | Apprise, Field(discriminator="type")]


class Agent(Http):
    scope: Filter
    target: str | None = None
    secret: SigningKeys = []
    give_up_after: Duration = HOUR


class Route(Section):
    to: Annotated[list[ChannelName], Listed]
    scope: Filter = []
    owner: Filter = []
    name: Filter = []
    tier: Annotated[list[Literal["0", "3"]], Field(min_length=1), Listed] = []
    go_on: bool = Field(False, alias="continue")


class File(Section):
    version: Literal["1", "1.0"]
    console_url: Annotated[str, _secret(_console_url)] | None = None
    channels: Annotated[dict[Name, PageChannel], MayBeBlank] = {}
    routes: Annotated[list[Route], Listed] = []
    agents: Annotated[dict[Name, Agent], MayBeBlank] = {}
