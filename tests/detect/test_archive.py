import io
import json
import pickle
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pytest

import driftwatch as dw
from tests.support import sales

MANIFEST = "driftwatch.json"


def table(seed):
    rng = np.random.default_rng(seed)
    notes = [" ".join(words) for words in rng.choice(["late", "parcel", "thanks", "broken", "box"], (300, 5))]
    return sales(300, seed).assign(note=notes, vector=list(rng.normal(size=(300, 3))), order_id=range(300))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "reference.dw"
    dw.fit(table(0), window=100, by="express").save(path)
    return path


def rewritten(saved, path, change, compression=zipfile.ZIP_DEFLATED):
    """A sound zip, in which `change` has had its way with the manifest and the other members."""
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop(MANIFEST))
    change(manifest, members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in {MANIFEST: json.dumps(manifest), **members}.items():
            archive.writestr(name, data)
    return path


def encoder(manifest, kind):
    return next(e[kind] for e in manifest["content"]["mapping"]["layout"]["layout"]["encoders"] if kind in e)


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_loaded_reference_gives_the_same_result_and_the_same_bytes(saved, tmp_path):
    fitted = dw.fit(table(0), window=100, by="express")
    assert dw.compare(saved, table(1)).to_dict() == dw.compare(fitted, table(1)).to_dict()
    dw.load(saved).save(tmp_path / "again.dw")
    assert (tmp_path / "again.dw").read_bytes() == saved.read_bytes()


def test_a_newer_format_says_so(saved, tmp_path):
    path = rewritten(saved, tmp_path / "new.dw", lambda manifest, _: manifest.update(version=99, content=None))
    with pytest.raises(dw.DriftwatchError, match=r"format version 99.*Upgrade"):
        dw.compare(path, table(1))


def test_a_file_cut_anywhere_is_refused(saved, tmp_path):
    content = saved.read_bytes()
    for size in [0, 1, 44, 45, *range(100, len(content), len(content) // 40), len(content) - 1]:
        (tmp_path / "cut.dw").write_bytes(content[:size])
        with pytest.raises(dw.DriftwatchError, match=r"cut\.dw"):
            dw.load(tmp_path / "cut.dw")


@pytest.mark.slow
def test_a_garbled_file_is_refused_or_unharmed(saved, tmp_path):
    content, rng = saved.read_bytes(), np.random.default_rng(0)
    directory = content.index(b"PK\x01\x02")
    for at in [*range(45), *rng.integers(len(content), size=40), *range(directory, directory + 120)]:
        (tmp_path / "bad.dw").write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        try:
            dw.load(tmp_path / "bad.dw").save(tmp_path / "again.dw")
        except dw.DriftwatchError:
            continue
        assert (tmp_path / "again.dw").read_bytes() == content


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_loading_runs_no_code(saved, tmp_path):
    touch = Touch(tmp_path / "ran")
    (tmp_path / "pickle.dw").write_bytes(pickle.dumps(touch))
    rewritten(saved, tmp_path / "object.dw", lambda _, members: members.update({"1": as_npy(np.array([touch]))}))
    rewritten(saved, tmp_path / "class.dw", lambda manifest, _: manifest.update(content={"os.system": {"command": ""}}))
    for name in "pickle.dw", "object.dw", "class.dw":
        with pytest.raises(dw.DriftwatchError):
            dw.load(tmp_path / name)
    assert not touch.path.exists()


@pytest.mark.parametrize(
    ("kind", "field"), [("vector", "frequencies"), ("text", "projection"), ("categorical", "places")]
)
def test_arrays_of_the_wrong_shape_are_refused(saved, tmp_path, kind, field):
    def shrink(manifest, members):
        members[encoder(manifest, kind)[field]["array"]] = as_npy(np.zeros((3, 2), np.float32))

    with pytest.raises(dw.DriftwatchError, match="damaged"):
        dw.load(rewritten(saved, tmp_path / "shape.dw", shrink))


@pytest.mark.parametrize(
    ("rows", "compression", "reason"),
    [
        (pa.table({"a": np.zeros(1000)}), "zstd", "compressed twice"),
        (pa.table({"a": pa.array(["x"]).dictionary_encode()}), "lz4", "compressed twice"),
        (pa.table({"a": pa.Array.from_buffers(pa.null(), 2**30, [None])}), None, "claims 1,073,741,824 rows"),
    ],
)
def test_a_table_cannot_hide_its_size(saved, tmp_path, rows, compression, reason):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(rows)

    def swap(manifest, members):
        members[manifest["content"]["mapping"]["whole"]["summary"]["reservoir"]["table"]] = sink.getvalue()

    with pytest.raises(dw.DriftwatchError, match=reason):
        dw.load(rewritten(saved, tmp_path / "hidden.dw", swap))


def test_only_deflate_is_unpacked(saved, tmp_path):
    with pytest.raises(dw.DriftwatchError, match="compressed in another way"):
        dw.load(rewritten(saved, tmp_path / "bzip2.dw", lambda *_: None, zipfile.ZIP_BZIP2))


LOAD_UNDER_A_CAP = """
import resource, sys
from driftwatch import DriftwatchError, load
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**28,) * 2)
for path in sys.argv[1:]:
    try:
        load(path)
    except DriftwatchError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_an_oversized_file_is_refused_under_a_memory_cap(tmp_path):
    """Both files hold 3 GiB of zeros. The second one denies it."""
    packer = zlib.compressobj(wbits=-15)
    zeros = (packer.compress(bytes(2**24)) + packer.flush(zlib.Z_FULL_FLUSH)) * 192 + packer.flush()
    for name, declared in ("honest.dw", 3 * 2**30), ("lying.dw", 1000):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(MANIFEST, json.dumps({"version": 1, "content": {"array": "1"}}))
            archive.writestr("1", zeros)
            archive.getinfo("1").compress_type, archive.getinfo("1").file_size = zipfile.ZIP_DEFLATED, declared
    argv = [sys.executable, "-c", LOAD_UNDER_A_CAP, "honest.dw", "lying.dw"]
    honest, lying = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.splitlines()
    assert honest.startswith("honest.dw unpacks to 3,072 MiB, past the limit")
    assert lying.startswith("lying.dw is a damaged reference file")
