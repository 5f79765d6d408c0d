"""Damage to files without a checksum, as release 0.3.0 wrote them."""

import gzip
import random
import re
import subprocess

import h5py
import numpy as np
import pytest

import ringfault


@pytest.fixture
def sound(root):
    return lambda name: gzip.decompress((root / f"tests/fixtures/0.3.0/{name}.gz").read_bytes())


@pytest.fixture
def complaints(program, tmp_path):
    """What the program and the Python reader say of some bytes: None if they take them."""
    path = tmp_path / "damaged.h5"

    def of(data, *changes):
        data = bytearray(data)
        for offset, new in changes:
            data[offset : offset + len(new)] = new
        path.write_bytes(data)
        words = [program, "report", path, "-o", tmp_path / "report.html", "--force"]
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=60)
        assert done.returncode in (0, 2), (changes, done.stderr)
        found = [done.stderr if done.returncode else None, None]
        try:
            ringfault.read(path)
        except ValueError as error:
            found[1] = str(error)
        assert all(str(path) in each for each in found if each), found
        return found

    return of


def test_the_reader_refuses_what_the_program_refuses(sound, complaints):
    data, draw = sound("campaign.h5"), random.Random(1)
    # Most of the file is padding, which is either zeros or NaNs.
    bytes_in_use = np.flatnonzero(~np.isin(np.frombuffer(data, np.uint8), (0, 0xF8, 0x7F)))
    refused = 0
    for _ in range(60):
        offset = int(draw.choice(bytes_in_use))
        one_bit = bytes([data[offset] ^ 1 << draw.randrange(8)])
        new = draw.choice((one_bit, one_bit, bytes(16), bytes(512), draw.randbytes(16)))
        by_program, by_reader = complaints(data, (offset, new))
        assert by_reader or not by_program, (offset, new, by_program)
        refused += bool(by_program)
    assert refused > 40


def test_a_header_that_crashes_hdf5_is_refused(sound, complaints, tmp_path):
    (tmp_path / "sound.h5").write_bytes(data := sound("campaign.h5"))
    with h5py.File(tmp_path / "sound.h5") as file:
        chunk_size = h5py.h5o.get_info(file["baseline/loss_ratio"].id).addr + 146
    by_program, by_reader = complaints(data, (chunk_size, bytes(16)))
    assert "the HDF5 library cannot read it" in by_program
    assert by_reader


@pytest.mark.parametrize(
    ("name", "text", "changed"),
    [
        ("campaign.h5", b'"confirmed"', b'"confirmee"'),
        ("campaign.h5", b"device\0", b"devicf\0"),
        ("run.h5", b'"resumed_from"', b'"resumed_frol"'),
        ("run.h5", b"\0run\0", b"\0rum\0"),
        ("sim.h5", b'"slowdown"', b'"slowdowo"'),
    ],
)
def test_a_changed_name_is_refused(sound, complaints, name, text, changed):
    assert all(complaints(sound(name).replace(text, changed)))


def test_a_recording_cannot_lose_a_counter_unnoticed(program, sound, tmp_path):
    path = tmp_path / "ports.h5"
    path.write_bytes(sound("ports.h5").replace(b"crc_errors\0", b"crc_err\0\0\0\0"))
    done = subprocess.run([program, "link", "doctor", path], capture_output=True, text=True)
    assert done.returncode == 2
    assert re.search(f"{re.escape(str(path))}.*name is damaged", done.stderr)


@pytest.mark.parametrize("formats", ["earliest", "v108"])
def test_what_another_program_adds_is_no_damage(sound, complaints, tmp_path, formats):
    path = tmp_path / "run.h5"
    path.write_bytes(sound("run.h5"))
    with h5py.File(path, "r+", libver=(formats, "v110")) as file:
        file.attrs.update(seen=True, größe=np.ones(3, "f4"), notes=["a", ""], none=h5py.Empty("f"))
        file["soft"], file["hard"] = h5py.SoftLink("/steps"), file["steps"]
        file.create_group("ordered", track_order=True)["one"] = 1
        file.create_dataset("packed", data=np.arange(500.0), compression="gzip", fillvalue=3)
        file.create_dataset("deep", data=np.ones((20, 9), "u1"), chunks=(1, 3), fletcher32=True)
        for number in range(300):
            file[f"many/{number}"] = number
        for number in range(0, 300, 3):
            del file[f"many/{number}"]
    assert complaints(path.read_bytes()) == [None, None]
