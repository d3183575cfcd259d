"""The hand-written parts of the native code."""

from __future__ import annotations

from pathlib import Path

_FOLDER = Path(__file__).parent / "runtime"


def runtime_source(*names: str) -> str:
    return "\n".join((_FOLDER / f"{name}.ll").read_text() for name in names)


def runtime_header() -> str:
    return (_FOLDER / "export.h").read_text()
