"""Where programs import `Schedule` from, to annotate with it."""

from hybrid.api.schedule import Schedule

__all__ = ["Schedule"]
