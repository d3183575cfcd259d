"""Keeps what rounding loses from a float64 sum, since no wider dtype can."""

from __future__ import annotations

from typing import Any


def lost_in_sum(first: Any, second: Any) -> Any:
    """Knuth's two-sum. It is NaN where the sum is not finite."""
    total = first + second
    kept = total - first
    return (first - (total - kept)) + (second - kept)
