"""Machine-learning studies of voice disorders, validated by subject.

``__init__.pyi`` lists the public names, for editors and for this module. Each loads on first use, so that importing
vfml costs nothing.
"""

import os
import re
import sys
from importlib import import_module
from pathlib import Path

__version__ = "0.2.0"

_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: module for module, name in re.findall(r"from (\S+) import (\w+)", _STUB)}
__all__ = sorted(_HOMES)


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


def _give_numba_a_cache() -> None:
    """numba refuses to import a cached function if it can write neither beside the source nor in the user's home.

    The folder is this process's own, because numba would run whatever another user put in a shared one.
    """
    in_home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")  # noqa: PTH111
    beside_source = Path(__file__).with_name("__pycache__")
    if os.environ.get("NUMBA_CACHE_DIR") or _is_writable(beside_source) or _is_writable(in_home):
        return
    import atexit
    import shutil
    import tempfile

    os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="vfml-numba-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    print("vfml: compiling anew, as no cache can be kept. Set NUMBA_CACHE_DIR to a folder of yours.", file=sys.stderr)


_give_numba_a_cache()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'vfml' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
