"""Renders the templates."""

from pathlib import Path
from typing import Any

import jinja2

from gen import dtypes, version
from gen.back.c.text import c_comment, c_string

ROOT = Path(__file__).resolve().parent.parent
TEMPLATES = ROOT / "templates"
FAMILIES = ROOT / "runtime" / "families"

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader([TEMPLATES, FAMILIES]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.globals.update(dtypes=dtypes, version=version, c_comment=c_comment, c_string=c_string)


def render(template: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(template).render(values)


def exports(template: str, **values: object) -> dict[str, Any]:
    """What a template sets at its top level."""
    return vars(_ENVIRONMENT.get_template(template).make_module(values))
