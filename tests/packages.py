"""The files of the source, and where they are installed."""

import os
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = {"hybrid": "hybrid", "codegen": "hybrid/codegen", "ir": "hybrid/ir"}  # from folder to installed path


def files_of(folder, root=ROOT):
    """Does not follow the links from hybrid/ to the other two."""
    return [
        Path(parent, name).relative_to(root / folder)
        for parent, _, names in os.walk(root / folder)
        for name in names
        if "__pycache__" not in parent
    ]
