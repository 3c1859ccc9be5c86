"""Files as people save them, and random damage."""

import os
from collections import Counter

import damage
import pytest
from damage import SAMPLE
from front_support import error, generated, ops, summary

VARIANTS = {
    "crlf": SAMPLE.replace("\n", "\r\n"),
    "cr": SAMPLE.replace("\n", "\r"),
    "tabs": SAMPLE.replace("    ", "\t"),
    "no last newline": SAMPLE.rstrip(),
    "trailing spaces": SAMPLE.replace("\n", "  \n"),
    "indented": SAMPLE.replace("\n", "\n  ").replace("#", "  #"),
    "non-breaking spaces": SAMPLE.replace(" ", "\xa0"),
    "typographic minus": SAMPLE.replace(" - ", " \u2212 "),
    "decomposed accent": SAMPLE.replace("\xe9", "e\u0301"),
    **{
        encoding: SAMPLE.encode(encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1")
    },
}


@pytest.mark.parametrize("name", VARIANTS)
def test_saved_another_way(name):
    loaded = ops(VARIANTS[name])
    assert [*map(summary, loaded.values())] == [*map(summary, ops(SAMPLE).values())]
    assert loaded["f"].doc == 'Caf\xe9 au lait: */ \\ " {{ x }}'
    source, offset = loaded["g"].place
    assert source.locate(offset)[0] == 6


def test_the_output_is_the_same_to_the_byte():
    spec = SAMPLE.replace("\n", "\r\n").replace(" - ", "\xa0\u2212\xa0").replace("    ", "\t")
    assert generated(spec.rstrip().encode("utf-16")) == generated(SAMPLE)


def test_what_is_not_text_is_named():
    assert "NUL bytes" in error(b"\x7fELF\x02\x01\x01\0\0")
    assert "UTF-16" in error(SAMPLE.encode("utf-16")[:-1])


def test_an_empty_file_has_no_ops():
    assert ops("") == ops("# Nothing yet.") == {}


def test_damaged_specs_give_output_or_located_errors():
    rounds = 10_000 if os.environ.get("OPKILN_TEST_FULL") else 600
    outcomes = Counter(damage.outcome(damage.damaged_spec(seed)) for seed in range(rounds))
    assert outcomes.keys() == {"accepted", "refused"}
    assert min(outcomes.values()) > rounds / 60
