"""Finds the damage to a file that the HDF5 library does not report. Each check raises ValueError.

A checksum after HDF5's end of the file covers all of it. The other checks are for files without
one: those of release 0.3.0, and those that another program has changed.
"""

import json
import mmap
import struct
import tomllib
import zlib
from typing import BinaryIO

import h5py

from ringfault._hdf5.campaign import verify_campaign
from ringfault._hdf5.summary import verify_keys

# Where a superblock of version 0 has the address of the file's end.
END_ADDRESS = slice(40, 48)
CHECKSUM_BYTES = 4
HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
# A heap, and each object in it, starts with 8 bytes and then its size.
HEADER = 16
# A text's length, the address of its heap, and its number there.
TEXT_REFERENCE = struct.Struct("<IQI")


def open_undamaged(stream: BinaryIO) -> h5py.File:
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if _verify_checksum(data):
            return h5py.File(stream)
        heaps = _sound_text_heaps(data)
    file = h5py.File(stream)
    try:
        file.visititems(lambda name, item: _verify_chunks(name, item, heaps))
        _verify_contents(file)
    except BaseException:
        file.close()
        raise
    return file


def _verify_checksum(data: mmap.mmap) -> bool:
    """False if the file has none."""
    end = len(data) - CHECKSUM_BYTES
    if int.from_bytes(data[END_ADDRESS], "little") != end:
        return False
    with memoryview(data) as whole:
        checksum = zlib.crc32(whole[:end])
    if checksum != int.from_bytes(data[end:], "little"):
        raise ValueError("it is damaged: its checksum does not fit its contents")
    return True


def _sound_text_heaps(data: mmap.mmap) -> set[int]:
    """Their addresses. On a wrong size in one, the library would never return."""
    heaps = set()
    start = -1
    while (start := data.find(HEAP_SIGNATURE, start + 1)) >= 0:
        if not _heap_is_sound(data, start):
            raise ValueError(f"the texts at byte {start} are damaged")
        heaps.add(start)
    return heaps


def _heap_is_sound(data: mmap.mmap, start: int) -> bool:
    def size_at(offset: int) -> int:
        return int.from_bytes(data[offset + 8 : offset + HEADER], "little")

    offset, end = start + HEADER, start + size_at(start)
    while offset + HEADER <= end <= len(data):
        # Object 0 is the free space, up to the end.
        if data[offset : offset + 2] == b"\0\0":
            return offset + size_at(offset) == end
        # No text has a zero byte.
        if data.find(b"\0", offset + HEADER, min(end, offset + HEADER + size_at(offset))) >= 0:
            return False
        offset += HEADER + (size_at(offset) + 7) // 8 * 8
    return offset <= end <= len(data)


def _verify_chunks(name: str, item: h5py.HLObject, heaps: set[int]) -> None:
    """For a chunk that a damaged index has lost, the library gives zeros or crashes."""
    if not isinstance(item, h5py.Dataset) or not item.chunks:
        return
    try:
        chunks = item.iter_chunks() if item.size else ()
        sound = 0 not in item.shape[1:] and all(_chunk_is_sound(item, one, heaps) for one in chunks)
    except (OSError, RuntimeError, MemoryError):
        sound = False
    if not sound:
        raise ValueError(f"'{name}' is damaged")


def _chunk_is_sound(item: h5py.Dataset, chunk: tuple[slice, ...], heaps: set[int]) -> bool:
    start = tuple(part.start for part in chunk)
    if item.dtype.kind != "O" or item.compression:
        _, stored = item.id.read_direct_chunk(start)
        # Reading the values makes the library verify the chunk's own checksum.
        return len(stored) > CHECKSUM_BYTES and item[chunk].size > 0
    # The library would copy a chunk whose size is wrong past the end of its buffer.
    if item.id.get_chunk_info_by_coord(start).size != item.chunks[0] * TEXT_REFERENCE.size:
        return False
    _, stored = item.id.read_direct_chunk(start)
    references = stored[: (chunk[0].stop - chunk[0].start) * TEXT_REFERENCE.size]
    return all(
        heap in heaps and number > 0 for _, heap, number in TEXT_REFERENCE.iter_unpack(references)
    )


def _verify_contents(file: h5py.File) -> None:
    """Texts have no checksum of their own, so damage to them shows only in what they say."""
    if file.attrs.get("format") != "ringfault-results":
        return
    kind = file.attrs["kind"]
    scenario = file["points/scenario"][0] if kind == "sim" else file["scenario"][()]
    try:
        tomllib.loads(scenario.decode())
    except ValueError as error:
        raise ValueError(f"its scenario is damaged: {error}") from error
    summary = json.loads(file["summary"].asstr()[()])
    verify_keys(kind, summary)
    if kind == "campaign":
        verify_campaign(file, summary)
    elif kind == "scores":
        names = (f"largest/{row['check']}/half{i}" for row in summary["checks"] for i in (0, 1))
        if missing := [name for name in names if name not in file]:
            raise ValueError(f"'{missing[0]}' is missing or damaged")
