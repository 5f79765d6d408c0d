"""What pip builds from a git URL works in a fresh environment, without the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
from guard_jobs.launch import torchrun

LACKING = [f"CMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Boost", "MPI")]
UNWANTED = ("torch", "c10", "python3", "simgrid", "mpi", "boost", "fec", "cuda")
USERS_TEST = """
import torch
import ringfault.torch as rf

def test_it(ringfault_faults):
    assert "/fresh/" in rf.__file__
    assert rf.fingerprint(torch.ones(3)) != rf.fingerprint(torch.ones(4))
    model = torch.nn.Linear(2, 2)
    ringfault_faults(model, None, text="[[faults]]\\nkind = 'nan'\\ntensor = 'bias'")
    model(torch.ones(2)).sum().backward()
    assert model.bias.grad.isnan().sum() == 1
"""


def said_by(*command, folder=None, status=0, **variables):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def fresh(pytestconfig, tmp_path_factory):
    root, folder = pytestconfig.rootpath, tmp_path_factory.mktemp("wheel")
    # The files as they are now, and not as they were last committed.
    said_by("git", "init", "-q", folder / "repository")
    git = ["git", f"--git-dir={folder}/repository/.git", f"--work-tree={root}"]
    said_by(*git, "add", "--all", folder=root)
    said_by(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qmTest")
    said_by(sys.executable, "-m", "venv", folder / "fresh")
    pip, lacking = folder / "fresh/bin/pip", " ".join(f"-D{each}" for each in LACKING)
    url = f"git+file://{folder}/repository"
    # With the checkout's compiler, warnings and folder name, ccache has most of the objects.
    cache = (root / "build/CMakeCache.txt").read_text()
    alike = re.findall(r"(?m)^(?:CMAKE_CXX_COMPILER|RINGFAULT_WERROR):.*", cache)
    settings = {"CMAKE_ARGS": " -D".join([lacking, *alike]), "SKBUILD_BUILD_DIR": "build"}
    said_by(pip, "wheel", "--no-deps", "-w", folder, url, **settings)
    said_by(pip, "install", "--no-compile", *folder.glob("ringfault-*.whl"))
    # PyTorch is gigabytes, so it is borrowed.
    (site,) = folder.glob("fresh/lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "fresh"


def test_the_installed_module_needs_few_libraries(fresh):
    (package,) = fresh.glob("lib/python*/site-packages/ringfault")
    (module,) = package.glob("_native.*.so")
    needed = [line for line in said_by("readelf", "-d", module).splitlines() if "NEEDED" in line]
    assert any("libhwy" in line for line in needed)
    assert not [line for line in needed for library in UNWANTED if f"lib{library}" in line]
    if shutil.which("nvcc") and os.environ.get("RINGFAULT_CUDA") != "OFF":
        assert list(package.glob("plugins/*cuda*.so"))


def test_a_users_test_finds_the_module_and_the_fixtures(fresh, tmp_path):
    (tmp_path / "test_mine.py").write_text(USERS_TEST)
    said = said_by(fresh / "bin/python", "-m", "pytest", folder=tmp_path, PYTHONPATH="")
    assert "1 passed" in said


def test_the_example_recovers_outside_the_checkout(fresh, root, tmp_path):
    for name in ("ddp.py", "ddp.toml"):
        shutil.copy(root / "python/examples" / name, tmp_path)
    python = fresh / "bin/python"
    done = torchrun(3, "ddp.py", restarts=1, cwd=tmp_path, python=python, PYTHONPATH="")
    assert done.returncode == 0, done.stderr
    assert "suspect: rank 1" in done.stderr
    assert "resumes after step 20" in done.stderr
    assert "step 60: loss" in done.stdout


def test_a_wheel_is_linked_against_few_libraries(root, tmp_path):
    nanobind = said_by(sys.executable, "-m", "nanobind", "--cmake_dir").strip()
    settings = [f"nanobind_ROOT={nanobind}", f"Python_EXECUTABLE={sys.executable}", *LACKING]
    flags = [f"-D{each}" for each in ("RINGFAULT_WHEEL=ON", "RINGFAULT_CUDA=OFF", *settings)]
    said_by("cmake", root, "-B", tmp_path, "-GNinja", *flags)
    link = said_by("ninja", "-C", tmp_path, "-t", "commands", "_native").splitlines()[-1]
    assert "libhwy" in link
    assert not [name for name in UNWANTED if f"lib{name}" in link or f"-l{name}" in link]


def test_the_reader_needs_neither_pytorch_nor_the_module(root, tmp_path):
    shutil.copytree(root / "python", tmp_path / "bare", ignore=shutil.ignore_patterns("*.so"))

    def python(code, status):
        return said_by(sys.executable, "-c", code, status=status, PYTHONPATH=str(tmp_path / "bare"))

    no_torch = "import sys; sys.modules['torch'] = None; "
    python(no_torch + "from ringfault import read, Results", 0)
    assert "needs PyTorch" in python(no_torch + "import ringfault.torch", 1)
    assert "is not built for this Python" in python("import ringfault.torch", 1)


def test_missing_libraries_are_named_together(root, tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("hwy", "HDF5")]
    said = said_by("cmake", root, "-B", tmp_path, "-DRINGFAULT_WHEEL=ON", *hidden, status=1)
    assert "apt-get install libhdf5-dev libhwy-dev\n" in said
