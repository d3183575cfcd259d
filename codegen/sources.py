"""The hand-written parts of the native code."""

from __future__ import annotations

from importlib.resources import files


def _read(name: str) -> str:
    # Opened anew each time, since forked processes would share their position in a zip file.
    return (files("hybrid.codegen") / "runtime" / name).read_text("utf-8")


def runtime_source(*names: str) -> str:
    return "\n".join(_read(f"{name}.ll") for name in names)


def runtime_header() -> str:
    return _read("export.h")
