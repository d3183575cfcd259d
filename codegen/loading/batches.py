"""Which pieces to compile together, so that a call waits as few times as it can."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from hybrid.codegen.image import Image, Need


def batch_for(image: Image, asked: Iterable[int], loaded: Collection[int], threads: int, is_long: bool) -> list[int]:
    """Those asked for, and what they need. If the call `is_long`, also races, and what idle threads have time for."""
    asked = list(asked)
    is_long = is_long or any(image.needs[piece] == "race" for piece in asked if piece not in image.codes)
    sure: set[Need] = {"always", "race"} if is_long else {"always"}

    def used_by(users: Iterable[int], needs: Collection[Need]) -> list[int]:
        return [piece for user in users for piece in image.uses[user] if image.needs[piece] in needs]

    def with_needs(pieces: list[int], known: Collection[int]) -> dict[int, None]:
        found: dict[int, None] = {}
        for piece in pieces:
            if piece not in found and piece not in known and piece not in loaded:
                found[piece] = None
                pieces += used_by([piece], sure)
        return found

    def sizes(pieces: Iterable[int]) -> list[int]:
        return [len(image.sources.get(piece, b"")) for piece in pieces]

    batch = with_needs(asked + used_by(loaded, sure), ())
    longest = max(sizes(batch), default=0)
    idle = threads * longest - sum(sizes(batch))
    for piece in used_by(list(batch), {"likely"}) if is_long else ():
        more = with_needs([piece], batch)
        if sum(sizes(more)) <= min(idle, longest):
            batch |= more
            idle -= sum(sizes(more))
    return list(batch)
