"""Where programs import `Compiled` from, to annotate with it."""

from hybrid.api.compiled import Compiled

__all__ = ["Compiled"]
