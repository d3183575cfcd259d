"""Prints typed IR as Python source.

What `script_of` prints is a stored format: every later release must read it back with the same meaning.
"""

from hybrid.printer.modules import optimized_script, script_of

__all__ = ["optimized_script", "script_of"]
