"""The code in README.md and docs/ works as it is written.

A block with no language holds specs if a line starts with `op`. A page's specs are generated with
the prefix `my`. Its C blocks are compiled as C11 and as C++17. One that has a `main` is also run,
and must print what the next `text` block shows, if the line before that ends in "prints:". One that
defines no function is taken as the body of one, where the names of AMBIENT are declared. The same
goes for `cpp` blocks, which are only compiled as C++17, with the names of CPP_AMBIENT.
"""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from gen.files import app_files
from gen.front import load

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("OPKILN_BUILD", "build")
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
CC = [os.environ.get("CC", "cc"), "-std=c11", "-xc"]
CXX = [os.environ.get("CXX", "c++"), "-std=c++17", "-xc++"]
FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-DOKL_ONE_ISA", "-I."]
FLAGS += [f"-I{ROOT}/include", f"-I{ROOT}/generated/include"]
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
AMBIENT = """
#include <opkiln/opkiln.h>
#include <stdio.h>
extern okl_context *ctx;
extern okl_tensor a, b, c, s, w, x, y, z, out, bias, total, d_b, d_w, d_x, d_y;
"""
CPP_AMBIENT = """
#include <iostream>
#include <opkiln/opkiln.hpp>
extern okl::context ctx;
extern okl::tensor x, y;
"""
LANGUAGES = {"c": (AMBIENT, [CXX, CC]), "cpp": (CPP_AMBIENT, [CXX])}
INCLUDE = re.compile(r"^#include.*\n", re.MULTILINE)
DEFINITION = re.compile(r"^(?!if|for|while|switch)\w+ [^=;]*\) \{", re.MULTILINE)


@dataclass
class Block:
    language: str
    text: str
    line: int
    lead: str  # the last line of prose before it


@cache
def blocks(page):
    text = page.read_text()
    return [
        Block(m[1], m[2], text.count("\n", 0, m.start(2)) + 1, text[: m.start()].rstrip()[-80:])
        for m in re.finditer(r"^```(\S*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    ]


def specs(page):
    found = (b.text for b in blocks(page) if b.language in ("", "ops"))
    return [text for text in found if re.search(r"^op ", text, re.MULTILINE)]


def c_blocks(page, whole=False, cuda=False):
    code = (b for b in blocks(page) if b.language in LANGUAGES)
    found = (b for b in code if ("int main(" in b.text) == whole)
    return [b for b in found if ("#include <cuda" in b.text) == cuda]


def cases(wanted):
    return [pytest.param(page, id=page.name) for page in PAGES if wanted(page)]


def run(folder, *command, source=None):
    environment = {**os.environ, "OPKILN_DEVICE": "cpu"}
    done = subprocess.run(
        command, cwd=folder, input=source, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    """A folder for each page, which holds its my.h and my.c."""

    @cache
    def make(page):
        folder = tmp_path_factory.mktemp(page.stem)
        if specs(page):
            (folder / "my.ops").write_text("\n".join(specs(page)))
            ops = load([folder / "my.ops"], sorted(ROOT.glob("specs/*.ops")))
            for name, text in app_files(ops, "my").items():
                (folder / name).write_text(text)
        return folder

    return make


def compile_parts(folder, page, parts, *flags):
    for language in {block.language for block in parts}:
        ambient, compilers = LANGUAGES[language]
        source = joined(page, ambient, [block for block in parts if block.language == language])
        for cc in compilers:
            run(folder, *cc, *FLAGS, *flags, "-Wno-unused", "-fsyntax-only", "-", source=source)


def joined(page, ambient, parts):
    source = ambient + ('#include "my.h"\n' if specs(page) else "")
    for block in parts:
        body = f'#line {block.line} "{page.name}"\n' + INCLUDE.sub("\n", block.text)
        if not DEFINITION.search(block.text):
            body = f"void line_{block.line}(void) {{\n{body}}}\n"
        source += "".join(INCLUDE.findall(block.text)) + body
    return source


@pytest.mark.parametrize("page", cases(specs))
def test_specs_generate_code_that_compiles(page, folder_of):
    run(folder_of(page), *CC, *FLAGS, "-fsyntax-only", "my.c")


@pytest.mark.parametrize("page", cases(c_blocks))
def test_fragments_compile(page, folder_of):
    compile_parts(folder_of(page), page, c_blocks(page))


@pytest.mark.skipif(not CUDA.is_dir(), reason="CUDA's headers are not installed")
@pytest.mark.parametrize("page", cases(lambda page: c_blocks(page, cuda=True)))
def test_cuda_fragments_compile(page, folder_of):
    compile_parts(folder_of(page), page, c_blocks(page, cuda=True), "-isystem", CUDA)


@pytest.mark.skipif(not (BUILD / "libopkiln.so").exists(), reason="run make first")
@pytest.mark.parametrize("page", cases(lambda page: c_blocks(page, whole=True)))
def test_programs_print_what_is_shown(page, folder_of):
    folder = folder_of(page)
    link = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lopkiln", "-lm"]
    link += shlex.split(os.environ.get("CFLAGS", ""))
    for block in c_blocks(page, whole=True):
        own = ["my.c"] if '"my.h"' in block.text else []
        *others, compiler = LANGUAGES[block.language][1]
        for other in others:
            run(folder, *other, *FLAGS, "-fsyntax-only", "-", source=block.text)
        run(folder, *compiler, *FLAGS, "-", *own, *link, source=block.text)
        printed = run(folder, "./a.out")
        later = (b for b in blocks(page) if b.line > block.line)
        shown = next((b for b in later if b.language in (*LANGUAGES, "text")), None)
        if shown and shown.lead.endswith("prints:"):
            assert printed == shown.text


def test_the_manual_names_the_whole_api():
    manual = "".join((ROOT / "docs" / name).read_text() for name in ("c-api.md", "deployment.md"))
    public = ("core", "op", "version", "dlpack", "precompile", "io")
    headers = [ROOT / f"include/opkiln/{name}.h" for name in public]
    names = {n for h in headers for n in re.findall(r"\b(?:okl|OKL)_[^\W_]\w*", h.read_text())}
    names |= set(re.findall(r'\{"(\w+)", ', (ROOT / "runtime/device/context.c").read_text()))
    inside = {"OKL_API", "okl_code"}
    assert names - inside - set(re.findall(r"\w+", manual)) == set()


@pytest.mark.parametrize("page", cases(bool))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
