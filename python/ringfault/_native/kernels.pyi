from collections.abc import Callable, Sequence

class Device:
    def __init__(self, kind: str, ordinal: int, stream: int, /) -> None: ...
    @property
    def dispatches(self) -> int: ...
    @property
    def downloads(self) -> int: ...

class Borrowed:
    def __init__(self, device: Device, dlpack: object, /) -> None: ...

def fingerprint(device: Device, tensors: Sequence[tuple[int, int, int]], out: int, /) -> None: ...
def summarize(
    device: Device,
    tensors: Sequence[tuple[int, int, int]],
    out: int,
    allocate: Callable[[int], object],
    /,
) -> None: ...
