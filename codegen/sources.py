"""The hand-written parts of the native code."""

from __future__ import annotations

from pathlib import Path


def runtime_source(*names: str) -> str:
    return "\n".join((Path(__file__).parent / "runtime" / f"{name}.ll").read_text() for name in names)
