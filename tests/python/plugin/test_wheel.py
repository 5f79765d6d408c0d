"""What pip builds from a git URL works without the checkout. Repaired, it is self-contained."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from guard_jobs.launch import torchrun

PIP = (sys.executable, "-m", "pip")
# What a wheel may take from the system, by the manylinux rules.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|mvec|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z)\.so")
USERS_TEST = """
import h5py
import torch
import torch.distributed as dist
import ringfault.torch as rf
from conv_campaign import build

def test_faults(ringfault_faults):
    assert "/fresh/" in rf.__file__
    assert rf.fingerprint(torch.ones(3)) != rf.fingerprint(torch.ones(4))
    model = torch.nn.Linear(2, 2)
    ringfault_faults(model, None, text="[[faults]]\\nkind = 'nan'\\ntensor = 'bias'")
    model(torch.ones(2)).sum().backward()
    assert model.bias.grad.isnan().sum() == 1

def test_our_hdf5_writes_and_that_of_h5py_reads(ringfault_campaign):
    # In a process group, the campaign runs in this process.
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    results = ringfault_campaign(build, "campaign.toml")
    dist.destroy_process_group()
    assert len(results["trials"]) == 4
    with open("/proc/self/maps") as maps:
        folders = {line.split("/")[-2] for line in maps if "/libhdf5" in line}
    assert folders == {"ringfault.libs", "h5py.libs"}
"""
USERS_CAMPAIGN = """
train.steps = 10
checks.nonfinite = {}
campaign = { trials = 4, horizon = 2, clean_steps = 10, cost_steps = 2, sites = ["gradient"] }
"""


def said_by(*command, folder=None, status=0, **variables):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def built(pytestconfig, tmp_path_factory):
    """The wheel that `pip install git+URL` would install."""
    root, folder = pytestconfig.rootpath, tmp_path_factory.mktemp("wheel")
    # The files as they are now, and not as they were last committed.
    said_by("git", "init", "-q", folder / "repository")
    git = ["git", f"--git-dir={folder}/repository/.git", f"--work-tree={root}"]
    said_by(*git, "add", "--all", folder=root)
    said_by(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qmTest")
    # With the checkout's compiler, warnings and folder name, ccache has the program's objects.
    cache = (root / "build/CMakeCache.txt").read_text()
    alike = re.findall(r"(?m)^(?:CMAKE_CXX_COMPILER|RINGFAULT_CUDA|RINGFAULT_WERROR):.*", cache)
    settings = {"CMAKE_ARGS": " ".join(f"-D{each}" for each in alike), "SKBUILD_BUILD_DIR": "build"}
    said_by(*PIP, "wheel", "--no-deps", "-w", folder, f"git+file://{folder}/repository", **settings)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(wheel, environment):
    said_by(sys.executable, "-m", "venv", "--without-pip", environment)
    said_by(*PIP, "--python", environment, "install", "--no-deps", "--no-compile", wheel)
    # PyTorch is gigabytes, so all other packages are borrowed.
    (site,) = environment.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return site


@pytest.fixture(scope="module")
def site(pytestconfig, built):
    """The site-packages of an environment with the repaired wheel, which `make wheel` gives."""
    if not (pytestconfig.rootpath / "build/wheel-tools").exists():
        pytest.skip("auditwheel is not installed; `make test-all` installs it")
    said_by(pytestconfig.rootpath / "scripts/repair-wheel", built, built.parent / "dist")
    (wheel,) = built.parent.glob("dist/*manylinux*.whl")
    return install(wheel, built.parent / "fresh")


@pytest.fixture
def fresh(site):
    return site.parents[2]


def ringfault(environment, words, folder):
    return said_by(environment / "bin/ringfault", *words.split(), folder=folder, PYTHONPATH="")


def test_an_install_from_a_git_url_has_the_program(built, program, tmp_path):
    install(built, tmp_path / "from-git")
    installed = json.loads(ringfault(tmp_path / "from-git", "run nan-gradient --json", tmp_path))
    expected = json.loads(said_by(program, "run", "nan-gradient", "--json"))
    assert installed["fingerprint"] == expected["fingerprint"]


def test_a_campaign_its_thresholds_and_its_report(fresh, tmp_path):
    small = "--set campaign.trials=24 --set campaign.clean_steps=120 --set campaign.cost_steps=2"
    ringfault(fresh, f"campaign quick {small} --out quick.h5", tmp_path)
    assert "[checks]" in ringfault(fresh, "thresholds quick.h5", tmp_path)
    ringfault(fresh, "report quick.h5 -o quick.html", tmp_path)
    assert "<svg" in (tmp_path / "quick.html").read_text()


def test_it_has_the_plugins_of_the_checkout(fresh, site, root, tmp_path):
    assert sorted(os.listdir(site / "ringfault/plugins")) == sorted(
        os.listdir(root / "build/plugins")
    )
    (tmp_path / "small.toml").write_text("cluster.nodes = 4\nsim.engine = 'simgrid'")
    assert "simgrid" in ringfault(fresh, "sim small.toml", tmp_path).lower()
    load = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).ncclNetPlugin_v11"
    said_by(sys.executable, "-c", load, site / "ringfault/plugins/libnccl-net-ringfault.so")


def test_it_brings_its_libraries_and_their_licences(site):
    files = [site / "ringfault/ringfault", *site.glob("ringfault/**/*.so")]
    # The MPI plug-in uses the site's MPI.
    listing = said_by("ldd", *(file for file in files if file.name != "libringfault_mpi.so"))
    outside = {
        name
        for name, path in re.findall(r"(\S+) => (\S+)", listing)
        if not Path(path).resolve().is_relative_to(site.resolve())
    }
    assert "libc.so.6" in outside
    assert [name for name in outside if not SYSTEM_LIBRARY.match(name)] == []

    (metadata,) = site.glob("ringfault-*.dist-info")
    licences = [file.parent.name for file in metadata.glob("licenses/*/*")]
    for name in ("nanobind", "nlohmann", "libhdf5", "libsimgrid", "libssl", "common-licenses"):
        assert any(folder.startswith(name) for folder in licences), name


def test_a_users_test_finds_the_module_and_the_fixtures(fresh, root, tmp_path):
    shutil.copy(root / "python/examples/conv_campaign.py", tmp_path)
    (tmp_path / "campaign.toml").write_text(USERS_CAMPAIGN)
    (tmp_path / "test_mine.py").write_text(USERS_TEST)
    said = said_by(fresh / "bin/python", "-m", "pytest", folder=tmp_path, PYTHONPATH="")
    assert "2 passed" in said


def test_the_example_recovers_outside_the_checkout(fresh, site, tmp_path):
    for name in ("ddp.py", "ddp.toml"):
        shutil.copy(site / "ringfault/examples" / name, tmp_path)
    python = fresh / "bin/python"
    done = torchrun(3, "ddp.py", restarts=1, cwd=tmp_path, python=python, PYTHONPATH="")
    assert done.returncode == 0, done.stderr
    assert "suspect: rank 1" in done.stderr
    assert "resumes after step 20" in done.stderr
    assert "step 60: loss" in done.stdout


def test_the_reader_needs_neither_pytorch_nor_the_module(root, tmp_path):
    shutil.copytree(root / "python", tmp_path / "bare", ignore=shutil.ignore_patterns("*.so"))

    def python(code, status):
        return said_by(sys.executable, "-c", code, status=status, PYTHONPATH=str(tmp_path / "bare"))

    no_torch = "import sys; sys.modules['torch'] = None; "
    python(no_torch + "from ringfault import read, Results", 0)
    assert "needs PyTorch" in python(no_torch + "import ringfault.torch", 1)
    assert "is not built for this Python" in python("import ringfault.torch", 1)


def test_missing_packages_are_named_together(root, tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("hwy", "HDF5", "Python")]
    said = said_by("cmake", root, "-B", tmp_path, "-DSKBUILD=2", *hidden, status=1)
    assert "apt-get install libhdf5-dev libhwy-dev python3-dev\n" in said


def test_without_a_compiler_the_message_is_the_line_in_the_docs(root, tmp_path):
    cmake = [shutil.which("cmake"), root, "-B", tmp_path, "-DSKBUILD=2", "-GNinja"]
    nowhere = [
        f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}",
        "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=0",
    ]
    said = said_by(*cmake, *nowhere, status=1, PATH="", CXX="")
    page = " ".join((root / "docs/install.md").read_text().replace("\\\n", "").split())
    assert re.search(r"apt-get install g\+\+ .*", said)[0] in page
