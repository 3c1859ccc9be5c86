"""OPKILN_TRACE's file as JSON, and `opkiln trace`. tests/test_trace.c has what the file holds."""

import fcntl
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from command_support import OPKILN, complaint, output, own_folder, run  # noqa: F401


def slice_of(name, category, start, duration, track=7, **args):
    event = {"name": name, "ph": "X", "pid": 1, "tid": track, "cat": category}
    return event | {"ts": start, "dur": duration, "args": args}


def call(name, start, duration, **args):
    return [
        slice_of(name, "call", start - 5, 2, track=1, **args),
        slice_of(name, "op", start, duration, device_us=duration, **args),
        slice_of("map/dense", "kernel", start, duration),
    ]


EVENTS = [
    {"name": "thread_name", "ph": "M", "pid": 1, "tid": 7, "args": {"name": "cuda:0 (Some GPU)"}},
    slice_of("compile", "compile", 0, 1500, track=1),
    *call("add", 2000, 100, bytes=3_000_000, tensors="out: f32[4]"),
    *call("add", 2200, 300, bytes=5_000_000, tensors="out: f32[8]"),
    slice_of("take", "op", 2500, 600, device_us=600, bytes=600_000, partial=True, replayed=True),
    slice_of("map/dense", "kernel", 2500, 600),
    slice_of("upload", "host_transfer", 2400, 1600, track=1, bytes=1_000_000, op="copy"),
    slice_of("upload", "transfer", 3500, 500, device_us=500, bytes=1_000_000, op="copy"),
    slice_of("packing a host tensor", "host_copy", 2300, 100, track=1, bytes=200_000, op="copy"),
    slice_of("sync", "wait", 4000, 250, track=1),
]
SUMMARY = """\
op calls device ms share mean us GB/s host ms
take 1 0.600 60.0% 600.00 <1.0 0.000
add 2 0.400 40.0% 200.00 20.0 0.004

kernel count ms
compile 1 1.500

transfer count ms bytes GB/s
upload 1 0.500 1000000 2.0

hidden copy count ms bytes GB/s op
packing a host tensor 1 0.100 200000 2.0 copy

host count ms
sync 1 0.250

cuda:0 (Some GPU): busy for 1.500 ms of 2.000, so 25.0% idle
"""
LINES = "[\n" + ",\n".join(map(json.dumps, EVENTS)) + "\n]\n"


def summary(text, flags=""):
    Path("t.json").write_bytes(text.encode())
    return re.sub(" +", " ", output(f"trace t.json {flags}"))


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n"),
        json.dumps(EVENTS[::-1], indent=2, sort_keys=True),
        json.dumps({"n": 1, "ok": True, "traceEvents": EVENTS, "more": {"a": []}, "last": 2.5}),
        json.dumps({"traceEvents": EVENTS, "last": 2}, separators=(",", ":")),
    ],
    ids=["lines", "windows", "indented", "object", "compact"],
)
def test_the_summary_is_the_same_however_it_was_saved(text):
    assert summary(text) == SUMMARY


def test_shapes_split_an_op():
    rows = summary(LINES, "--shapes").splitlines()
    assert rows[2:4] == [
        "add 1 0.300 30.0% 300.00 16.7 0.002 out: f32[8]",
        "add 1 0.100 10.0% 100.00 30.0 0.002 out: f32[4]",
    ]


@pytest.mark.parametrize("rest", ["", ",", ",\n{", ',\n{"name":"ad', ',\n{"ts":1.', ',{"a":tr'])
def test_a_trace_that_was_cut_short(rest):
    done = run("trace /dev/stdin", input=LINES.removesuffix("\n]\n") + rest)
    assert (done.returncode, re.sub(" +", " ", done.stdout)) == (0, SUMMARY)
    assert "cut short" in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (LINES.encode("utf-16"), "UTF-8"),
        (b"\x1f\x8b\x08", "not compressed"),
        (b'{"events": []}', "no list called traceEvents"),
        (b"[1, 2]", "expected an event"),
        (b"[{} {}]", "expected ','"),
        (b'[\n{},\n{"a": \x1b[2J}]', ":3: not a trace: invalid token"),
        (b"[][]", "more follows"),
        (b'[{"a":' + b"[" * 100_000, "depth"),
    ],
    ids=range(9),
)
def test_what_is_not_a_trace(content, cause):
    Path("t.json").write_bytes(content)
    message = complaint("trace t.json", 1)
    assert cause in message
    assert "\x1b" not in message


def test_a_file_that_cannot_be_read():
    assert "No such file" in complaint("trace missing.json", 1)
    assert "Is a directory" in complaint("trace .", 1)


def test_names_cannot_steer_the_terminal():
    name = "\x1b[2J\r\x9b\u202e%n"
    events = [
        {"name": "thread_name", "ph": "M", "pid": 1, "tid": 7, "args": {"name": name}},
        {"name": "notice", "ph": "i", "cat": "notice", "args": {"text": name}},
        {"name": 1, "ph": None, "args": []},
        *call(name, 10, 1, tensors=name),
    ]
    shown = summary(json.dumps(events), "--shapes")
    assert shown.count(r"\x1b[2J\x0d\xc2\x9b\xe2\x80\xae%n") == 4


def traced(program, path):
    environment = os.environ | {"OPKILN_TRACE": path}
    words = [program, "eval", "add", "1,2,3", "4"]
    with subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL) as process:
        assert process.wait() == 0
    return process.pid


def test_a_real_trace_from_a_program_of_any_name():
    program = b'./a"\\\n\xff ' + "é".encode()
    os.symlink(OPKILN, program)
    events = json.loads(Path(f"t-{traced(program, 't-%p.json')}.json").read_bytes())
    assert events[0]["args"]["name"] == 'a"\\\n\ufffd é'
    assert re.search(r"(?m)^add 1 [\d.]+ ", summary(json.dumps(events)))


def test_a_file_that_another_process_writes_is_left_to_it():
    with Path("t.json").open("w") as others:
        fcntl.flock(others, fcntl.LOCK_EX)
        print("its own", file=others, flush=True)
        process = traced(OPKILN, "t.json")
    assert Path("t.json").read_text() == "its own\n"
    assert "add" in output(f"trace t.json.{process}")
    traced(OPKILN, "t.json")
    assert "add" in output("trace t.json")
