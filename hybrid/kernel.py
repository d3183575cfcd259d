"""Where programs import `Kernel` from, to annotate with it."""

from hybrid.api.kernel import Kernel

__all__ = ["Kernel"]
