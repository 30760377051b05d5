"""What a catalogue's wheel calls when it is imported. cli/build.py writes such wheels."""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from opforge import _core
from opforge._loading.plugins import CatalogueError, Plugin

DATA_FILE = "catalogue.json"
CODE_FOLDER = "code"


def derivative(data: dict[str, Any], op: str, order: int) -> Any:
    found = data["second_derivatives"][op] if order == 2 else "a wheel holds only the first two"
    if isinstance(found, str):
        raise CatalogueError(f"{op} has no derivative of order {order}: {found}")
    return found


def take_the_place_of(name: str) -> None:
    """Makes the package that is being imported a module like those of `opforge.load`."""
    package = sys.modules[name]
    folder = Path(package.__path__[0])
    content = (folder / DATA_FILE).read_bytes()
    data, key = json.loads(content), hashlib.sha256(content).hexdigest()[:32]
    code = _core.WheelFiles(os.fsencode(folder / CODE_FOLDER), data["capabilities"])
    plugin = Plugin(Path(data["file"]), key, data, code, lambda *which: derivative(data, *which))
    kept = ("__spec__", "__path__", "__file__", "__loader__", "__package__", "__version__")
    vars(plugin).update({entry: vars(package)[entry] for entry in kept})
    sys.modules[name] = plugin
