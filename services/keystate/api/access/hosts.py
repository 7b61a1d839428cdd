"""The names under which the server is reached."""

from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit


@dataclass(frozen=True, slots=True)
class Hosts:
    """The names that the server answers to while it has no sign-in."""

    names: Collection[str] = frozenset()
    """Beside those of loopback."""
    network: bool = False
    """Also any address, and any name without a dot, such as a container's: no other site can own those."""
    public_origin: str | None = None

    def answers_to(self, host: str) -> bool:
        name = host_name(host)
        if name in self.names or is_loopback(name):
            return True
        return self.network and bool(name) and ("." not in name or _is_address(name))


def host_name(host: str) -> str:
    """Without the port, brackets or capitals. Empty if it is no host at all."""
    try:
        return "" if "@" in host or "/" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def is_loopback(name: str) -> bool:
    return ip_address(name).is_loopback if _is_address(name) else name == "localhost" or name.endswith(".localhost")


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
