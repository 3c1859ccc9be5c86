"""docs/ops.md, the op reference."""

import re
import shutil
import sys

from gen import __main__ as command
from gen import reference, run
from gen.front import load


def test_comments_stay_text(tmp_path):
    spec = tmp_path / "odd.ops"
    spec.write_text(
        "# a*b*c | <b>_x_</b> [y](z) `w` &amp; \\ $5\n# - leaky_relu\n"
        "op f(x) for f16|f32 = sum(x)\n"
    )
    assert reference.page(load([spec])).splitlines()[-1] == (
        r"| `f(x) for f16\|f32` | a\*b\*c \| \<b\>\_x\_\</b\> \[y\](z) \`w\` \&amp; \\ \$5"
        " - leaky_relu Takes `axes`. |"
    )


def test_a_changed_comment_makes_it_stale_until_it_is_renewed(tmp_path, monkeypatch, capsys):
    def generate(*flags):
        monkeypatch.setattr(sys, "argv", ["gen", *flags])
        return command.main()

    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run, "library_files", lambda ops: {})
    spec, page = tmp_path / "specs/some.ops", tmp_path / "docs/ops.md"
    spec.parent.mkdir()
    spec.write_text("# Old words.\nop f(x) for f32 = x\n")
    assert (generate(), generate("--check")) == (0, 0)
    spec.write_text("# New words.\nop f(x) for f32 = x\n")
    assert generate("--check") == 1
    assert re.search(r"stale: .*docs/ops.md", capsys.readouterr().err)
    assert generate() == 0 and "New words." in page.read_text()
    shutil.copy(spec, page)
    assert generate() == 1 and page.read_text() == spec.read_text()
