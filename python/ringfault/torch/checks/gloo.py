"""Makes the guards' Gloo group, also in a job that has only ever used NCCL.

Gloo binds to the address of the host name, which on many clusters is a loopback address, or none.
So in such a job it is given the interface on which NCCL makes its own TCP connections.
"""

import contextlib
import datetime
import fcntl
import os
import socket
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch.distributed as dist

from ringfault._native import RunError
from ringfault.torch import _compat
from ringfault.torch.records import say

# All ranks begin to connect at the same time, so this is only for the network to answer.
CONNECT_SECONDS = 60.0

# A rank that waits for others says so this often.
WARNING_SECONDS = 60.0
# Gloo connects every rank to every other, unless it is told to wait until a pair first talks.
MOST_RANKS_FOR_A_FULL_MESH = 64
_VARIABLE = "GLOO_SOCKET_IFNAME"
# NCCL's own order of preference, as values of NCCL_SOCKET_IFNAME.
_NCCL_DEFAULTS = ("ib", "^docker,lo,virbr", "docker", "lo", "virbr")
_SIOCGIFFLAGS, _SIOCGIFADDR, _IFF_RUNNING = 0x8913, 0x8915, 0x40


def new_group(timeout: float) -> dist.ProcessGroup:
    """Collective. `timeout` is for the group's collectives, in seconds."""
    _wait_for_all_ranks(timeout)
    interface, patience = os.environ.get(_VARIABLE), timeout
    if "gloo" not in dist.get_backend_config():
        interface = interface or choose_interface(_interfaces(), os.environ)
        patience = min(timeout, CONNECT_SECONDS)
    lazily = "1" if dist.get_world_size() > MOST_RANKS_FOR_A_FULL_MESH else None
    try:
        with (
            _variable_set_to(_VARIABLE, interface),
            _variable_set_to("TORCH_GLOO_LAZY_INIT", lazily),
        ):
            group = dist.new_group(backend="gloo", timeout=datetime.timedelta(seconds=patience))
    except RuntimeError as error:
        over = f"the interface {interface}" if interface else "the address of its host name"
        raise RunError(
            f"rank {dist.get_rank()} cannot connect the guard's Gloo group over {over}. Set "
            f"{_VARIABLE} to an interface on which all nodes reach each other by TCP. Gloo says: "
            f"{error}"
        ) from error
    assert isinstance(group, dist.ProcessGroup)
    group.set_timeout(datetime.timedelta(seconds=timeout))
    return group


def _wait_for_all_ranks(timeout: float) -> None:
    """Through the store, where a rank without a guard holds up nothing else and can be missed."""
    store, ranks, began = _compat.default_store(), dist.get_world_size(), time.monotonic()
    key = f"ringfault/arrived/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
    meeting, before = divmod(store.add(key, 1) - 1, ranks)
    if before + 1 == ranks:
        store.set(f"{key}/{meeting}", "")
    while True:
        patience = min(WARNING_SECONDS, max(0.1, timeout - (time.monotonic() - began)))
        with contextlib.suppress(RuntimeError):
            return store.wait([f"{key}/{meeting}"], datetime.timedelta(seconds=patience))  # type: ignore[no-any-return]
        waited = time.monotonic() - began
        problem = (
            f"after {waited:.0f} s only {store.add(key, 0) - meeting * ranks} of {ranks} ranks "
            "have a guard that has come to its first update. Each needs a guard and an optimizer"
        )
        if waited >= timeout:
            raise RunError(problem)
        if before == 0:
            say(f"warning: {problem}")


def choose_interface(names: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """Of the interfaces that are up, the one that NCCL takes. On one machine it is loopback."""
    ranks_here = environment.get("LOCAL_WORLD_SIZE")
    if ranks_here and ranks_here == environment.get("WORLD_SIZE") and "lo" in names:
        return "lo"
    chosen = environment.get("NCCL_SOCKET_IFNAME")
    rules = (chosen,) if chosen else _NCCL_DEFAULTS
    return next((name for rule in rules for name in names if _matches(name, rule)), None)


def _matches(name: str, rule: str) -> bool:
    """A rule lists prefixes. After "=" it lists whole names, and after "^" those to leave out."""
    excludes, rule = rule.startswith("^"), rule.removeprefix("^")
    exact, entries = rule.startswith("="), rule.removeprefix("=").split(",")
    patterns = [entry.partition(":")[0] for entry in entries if entry]
    return excludes != any(name == each if exact else name.startswith(each) for each in patterns)


def _interfaces() -> list[str]:
    """Those that are up and have an address. IPv4 comes first, as it does for NCCL."""
    with_ipv4, with_ipv6, known_ipv6 = [], [], []
    with contextlib.suppress(OSError):
        known_ipv6 = Path("/proc/net/if_inet6").read_text().split()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            request = struct.pack("40s", name.encode())
            with contextlib.suppress(OSError):
                (flags,) = struct.unpack_from("H", fcntl.ioctl(probe, _SIOCGIFFLAGS, request), 16)
                if not flags & _IFF_RUNNING:
                    continue
                if name in known_ipv6:
                    with_ipv6.append(name)
                fcntl.ioctl(probe, _SIOCGIFADDR, request)
                with_ipv4.append(name)
    return list(dict.fromkeys(with_ipv4 + with_ipv6))


@contextlib.contextmanager
def _variable_set_to(name: str, value: str | None) -> Iterator[None]:
    """Gloo takes its settings only from the environment. The script's groups do not see them."""
    if value is None or os.environ.get(name):
        yield
        return
    os.environ[name] = value
    try:
        yield
    finally:
        del os.environ[name]
