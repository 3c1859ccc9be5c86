"""Renders the templates."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from gen import dtypes

ROOT = Path(__file__).resolve().parent.parent
TEMPLATES = ROOT / "templates"
FAMILIES = ROOT / "runtime" / "families"


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([TEMPLATES, FAMILIES]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(dtypes=dtypes, **values)


def exports(template: str, **values: object) -> dict[str, Any]:
    """What a template sets at its top level."""
    return vars(_environment().get_template(template).make_module({"dtypes": dtypes, **values}))
