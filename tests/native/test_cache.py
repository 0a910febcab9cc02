import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import driftwatch
from driftwatch.native.jit.cache import Cache
from driftwatch.native.jit.compiler import compiled, i8


def double(number):
    return 2 * number


def test_a_damaged_file_costs_only_a_compilation(tmp_path, monkeypatch):
    saved, save = [], Cache.save_overload
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(Cache, "save_overload", lambda *arguments: saved.append(save(*arguments)))
    assert [compiled((i8,))(double)(21) for _ in range(2)] == [42, 42]
    assert len(saved) == 1

    [file] = tmp_path.iterdir()
    flipped = np.fromfile(file, np.uint8)
    flipped[len(flipped) // 4] ^= 1
    for damaged in b"", file.read_bytes()[:999], flipped.tobytes():
        file.write_bytes(damaged)
        assert [compiled((i8,))(double)(21) for _ in range(2)] == [42, 42]
    assert len(saved) == 4


def test_no_folder_need_be_writable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert compiled((i8,))(double)(21) == 42


@pytest.mark.slow
def test_copies_share_machine_code_until_a_helper_in_another_file_changes(tmp_path):
    def answer(copy, value):
        package = shutil.copytree(Path(driftwatch.__file__).parent, tmp_path / copy / "driftwatch", ignore=no_caches)
        head = "from driftwatch.native.jit.compiler import compiled, helper, i8\n"
        (package / "native/inner.py").write_text(f"{head}@helper\ndef inner():\n    return {value}\n")
        (package / "native/outer.py").write_text(
            f"{head}from driftwatch.native.inner import inner\n@compiled((i8,))\ndef outer(x):\n    return inner()\n"
        )
        program = [sys.executable, "-c", "from driftwatch.native.outer import outer; print(outer(0))"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        printed = subprocess.check_output(program, cwd=package.parent, env=environment)
        return int(printed), len(list((tmp_path / "cache").iterdir()))

    no_caches = shutil.ignore_patterns("__pycache__")
    assert [answer("first", 1), answer("copy", 1), answer("upgrade", 2)] == [(1, 1), (1, 1), (2, 2)]
