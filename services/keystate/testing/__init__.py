"""The SDK on an in-process engine. pytest loads this package in every project, so `Sandbox` loads on first use."""

from typing import TYPE_CHECKING, Any

__all__ = ["Sandbox"]

if TYPE_CHECKING:
    from keystate.testing.sandbox import Sandbox
else:

    def __getattr__(name: str) -> Any:
        if name != "Sandbox":
            raise AttributeError(f"module 'keystate.testing' has no attribute {name!r}")
        from keystate.testing.sandbox import Sandbox

        return Sandbox
