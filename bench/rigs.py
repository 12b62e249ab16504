"""The end-to-end tests' own ways of starting outside programs."""

import importlib
import sys
from pathlib import Path
from typing import Any


def rig(name: str) -> Any:
    folder = str(Path(__file__).parent.parent / "tests" / "e2e")
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return importlib.import_module(name)
