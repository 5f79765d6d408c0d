"""Prints the version of one thing as JSON. Each runs in a process of its own, since it may hang."""

import ctypes
import json
import os
import platform
import sys
from pathlib import Path
from typing import Any

from gpu_kit.machine import KIT


def _call(function: Any, *arguments: object) -> None:
    if status := function(*arguments):
        raise RuntimeError(f"{function.__name__} failed with status {status}")


def _number(function: Any, *arguments: int) -> int:
    value = ctypes.c_int()
    _call(function, *arguments, ctypes.byref(value))
    return value.value


def _file_of(function: Any) -> str:
    # Dl_info is four pointers, of which the first is the file's name.
    info = (ctypes.c_char_p * 4)()
    ctypes.CDLL(None).dladdr(function, info)
    return str(Path(os.fsdecode(info[0] or b"")).absolute())


def driver() -> dict[str, Any]:
    cuda = ctypes.CDLL("libcuda.so.1")
    _call(cuda.cuInit, 0)
    names = []
    for ordinal in range(_number(cuda.cuDeviceGetCount)):
        gpu, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        _call(cuda.cuDeviceGet, ctypes.byref(gpu), ordinal)
        _call(cuda.cuDeviceGetName, name, len(name), gpu)
        names.append(name.value.decode())
    code = _number(cuda.cuDriverGetVersion)
    return {"version": f"CUDA {code // 1000}.{code % 1000 // 10}", "gpus": names}


def nccl() -> dict[str, Any]:
    library = ctypes.CDLL(os.environ.get("RINGFAULT_NCCL") or "libnccl.so.2")
    code = _number(library.ncclGetVersion)
    version = f"{code // 10000}.{code % 10000 // 100}.{code % 100}"
    return {"version": version, "file": _file_of(library.ncclGetVersion)}


def cublas() -> dict[str, Any]:
    try:
        library = ctypes.CDLL("libcublas.so.13")
    except OSError:
        library = ctypes.CDLL("libcublas.so.12")
    version = ".".join(str(_number(library.cublasGetProperty, part)) for part in range(3))
    return {"version": version, "file": _file_of(library.cublasGetProperty)}


def plugins() -> dict[str, Any]:
    files = sorted((KIT / "plugins").glob("*.so"))
    for file in files:
        ctypes.CDLL(str(file), os.RTLD_NOW)
    return {"version": ", ".join(file.name for file in files)}


def pytorch() -> dict[str, Any]:
    python = platform.python_version()
    if tuple(sys.version_info) < (3, 12):
        raise RuntimeError(f"the kit's module needs Python 3.12 or later, and this is {python}")
    import pytest
    import torch

    import ringfault.torch

    return {
        "version": f"{torch.__version__}, under Python {python}",
        "pytest": pytest.__version__,
        "package": ringfault.torch.__file__,
        "sees_gpu": torch.cuda.is_available(),
    }


if __name__ == "__main__":
    probe = {each.__name__: each for each in (driver, plugins, nccl, cublas, pytorch)}[sys.argv[1]]
    print(json.dumps(probe()))
