"""The generator's command line, and what it does to the output folder."""

import errno
import os
import sys
from pathlib import Path

import pytest

from gen.__main__ import main

GOOD = "op twice(x) for f32 = 2 * x\n"
OTHER = "op thrice(x) for f32 = 3 * x\n"


@pytest.fixture
def generate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(spec, *arguments):
        Path("my ops.ops").write_text(spec)
        usual = ["my ops.ops", "--prefix", "my", "-o", "out put"]
        monkeypatch.setattr(sys, "argv", ["opkiln-gen", *(arguments or usual)])
        try:
            status = main(installed=True)
        except SystemExit as stop:
            status = stop.code
        return status, capsys.readouterr().err

    return run


def contents():
    return {path.name: path.read_bytes() for path in Path("out put").iterdir()}


def test_its_own_files_are_replaced_and_others_kept(generate):
    assert generate(GOOD) == (0, "")
    Path("out put/notes.txt").write_text("mine")
    assert generate(OTHER) == (0, "")
    after = contents()
    assert sorted(after) == ["my.c", "my.h", "notes.txt"]
    assert b"my_thrice" in after["my.h"] and b"twice" not in after["my.c"]


@pytest.mark.parametrize("name", ["my.c", "my.h"])
def test_a_file_that_it_did_not_write_stops_it(generate, name):
    generate(GOOD)
    Path("out put", name).write_text("int mine;\n")
    before = contents()
    status, message = generate(OTHER)
    assert status == 1 and f"{name} exists and is not a generated file" in message
    assert contents() == before


def test_a_bad_spec_leaves_the_old_output(generate):
    generate(GOOD)
    before = contents()
    status, message = generate(OTHER + "op bad(x) for f23 = x\n")
    assert status == 1 and message.startswith("my ops.ops:2:15: error")
    assert contents() == before


def test_a_full_disk_leaves_the_old_output(generate, monkeypatch):
    generate(GOOD)
    before, write = contents(), Path.write_bytes

    def fail_on_the_second(path, data):
        write(path, data[:100] if "my.c" in path.name else data)
        if "my.c" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail_on_the_second)
    assert generate(OTHER) == (1, "error: cannot write out put/my.c: No space left on device\n")
    assert contents() == before


def test_an_output_that_is_a_file_is_named(generate):
    Path("out put").write_text("mine")
    assert generate(GOOD) == (1, "error: cannot write out put/my.h: out put is not a folder\n")


def test_unchanged_files_become_as_new_as_the_spec(generate):
    generate(GOOD)
    os.utime("out put/my.h", (0, 0))
    generate(GOOD)
    assert os.stat("out put/my.h").st_mtime_ns >= os.stat("my ops.ops").st_mtime_ns


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["-o", "out put"], "give a spec file"),
        (["my ops.ops"], "--prefix go together"),
        (["my ops.ops", "--prefx", "my"], "did you mean --prefix?"),
        (["my ops.ops", "--prefix", "../my"], "must be a C name"),
        (["my ops.ops", "--prefix", "okl"], "opkiln's own"),
        (["my ops.ops", "--prefix", "dtype"], "opkiln's own"),
        (["my ops.ops", "--prefix", "math"], "hide the system's header"),
    ],
)
def test_a_bad_command_line_writes_nothing(generate, arguments, wanted):
    status, message = generate(GOOD, *arguments)
    assert status == 2 and wanted in message
    assert os.listdir() == ["my ops.ops"]


def test_a_warning_is_printed_and_the_files_are_written(generate):
    line = "    where s[0] = base, s[k+1] = i64(base + k)"
    status, said = generate(f"op f(x; base: i64) -> i64 for f32 = s[1]\n{line}\n")
    heading, shown, caret = said.splitlines()
    assert heading.startswith("my ops.ops:2:42: warning: ") and "write base + i64(k)" in heading
    assert (status, shown, caret) == (0, f"    {line}", " " * 45 + "^")
    assert sorted(contents()) == ["my.c", "my.h"]
