"""What the servers of these tests share: tools, ports on loopback, and processes."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
TOOLS = ROOT / "build/cluster-tools/bin"


def tool(name):
    """The program's path. Only one that is not installed is a skip."""
    places = [TOOLS, Path(sys.executable).parent, os.environ["PATH"], "/usr/sbin"]
    path = shutil.which(name, path=os.pathsep.join(map(str, places)))
    if path is None:
        pytest.skip(f"{name} is not installed; `make test-all` installs it")
    return path


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def wait_for(condition, what, seconds=90, log=None):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"gave up waiting for {what}\n{log.read_text()[-3000:] if log else ''}")
        time.sleep(0.05)
    return value


@contextmanager
def running(command, log, env=None):
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env or {}
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
