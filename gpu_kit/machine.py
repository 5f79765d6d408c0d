"""What is known of this machine, and the environment that the stages' commands get."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parents[1]
PROGRAM = KIT / "ringfault"

# These would make a command take itself for one rank of the job that started the kit, inject
# faults, or choose other tests.
_DROPPED = (
    *("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_", "TORCHELASTIC_"),
    *("SLURM_", "OMPI_", "PMI_", "PMIX_", "RINGFAULT_", "GTEST_", "PYTEST_"),
)


def pip_libraries(name: str) -> list[Path]:
    """The files of that pattern in NVIDIA's wheels, which are not on the loader's path."""
    return [
        file for folder in sys.path for file in sorted(Path(folder).glob(f"nvidia/*/lib/{name}"))
    ]


@dataclass
class Machine:
    """The stage `versions` fills in `found_gpus` and the path of `nccl`."""

    rehearsal: bool
    expected_gpus: int | None = None
    found_gpus: int = 0
    nccl: str = ""

    @property
    def device(self) -> str:
        """As `cluster.device` names it."""
        return "cuda-emulated" if self.rehearsal else "cuda"

    def environment(self) -> dict[str, str]:
        variables = {
            name: value
            for name, value in os.environ.items()
            if name == "RINGFAULT_NCCL" or not name.startswith(_DROPPED)
        }
        # The operator's own folders come first, then pip's, and then the system's.
        libraries = pip_libraries("libnccl.so.2") + pip_libraries("libcublas.so.*")
        folders = [os.environ.get("LD_LIBRARY_PATH"), *(str(file.parent) for file in libraries)]
        modules = [str(KIT / "python"), str(KIT), os.environ.get("PYTHONPATH")]
        variables |= {
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)),
            "PYTHONPATH": os.pathsep.join(filter(None, modules)),
            "PYTHONUNBUFFERED": "1",
            "RINGFAULT_BUILD": str(KIT),
        }
        if self.rehearsal:
            variables["CUDA_VISIBLE_DEVICES"] = ""
        return variables
