"""Finds the compiled parts of this package, and the torch that they need."""

import importlib.util
import json
import runpy
import sys
from pathlib import Path

NATIVE = Path(__file__).with_name("native")
_BUILD: dict[str, str] = json.loads((NATIVE / "build.json").read_text())
VERSION = _BUILD["version"]


class TorchMismatchError(ImportError):
    """This environment lacks the torch that Lockstep was compiled for."""


def torch_libraries() -> Path:
    """Returns the folder of torch's libraries. It does not import torch, which takes seconds."""
    series, backend = _BUILD["torch_series"], _BUILD["torch_backend"]
    spec = importlib.util.find_spec("torch")
    found = "no torch"
    if spec and spec.origin:
        libraries = Path(spec.origin).with_name("lib")
        version = runpy.run_path(str(libraries.with_name("version.py")))
        kinds = {"hip": "ROCm", "cuda": "CUDA", "xpu": "XPU"}
        kind = next((name for key, name in kinds.items() if version.get(key)), "CPU")
        if version["__version__"].startswith(series + ".") and kind == backend:
            # conda fills this folder with links.
            return next(libraries.glob("libtorch_cpu.*")).resolve().parent
        found = f"a {kind} build of torch {version['__version__']}"
    raise TorchMismatchError(
        f"this Lockstep needs a {backend} build of torch {series}, and {sys.executable} has "
        f"{found}.\nInstall one (pip install 'torch=={series}.*'), or keep your torch and "
        "install Lockstep again from its source."
    )
