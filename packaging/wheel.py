"""Hatchling's hooks, through which pip builds the Python package. `make` does the compiling."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

# What the generator reads, and what its output includes.
_SOURCE = "gen", "templates/c", "specs", "include", "generated/include"


class Version(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        header = Path(self.root, "include/opkiln/version.h").read_text(encoding="utf-8")
        metadata["version"] = ".".join(re.findall(r"#define OKL_VERSION_\w+ (\d+)", header))


class Build(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("opkiln has no editable install: leave out -e")
        build = os.environ.get("OPKILN_BUILD", "build/wheel")
        jobs = len(os.sched_getaffinity(0))
        headers = f"PYTHON_INCLUDE={sysconfig.get_path('include')}"
        subprocess.run(
            ["make", f"-j{jobs}", "python", f"BUILD={build}", headers], cwd=self.root, check=True
        )
        soname = f"libopkiln.so.{self.metadata.version.split('.')[0]}"
        build_data["force_include"] |= {
            f"{build}/_native.abi3.so": "opkiln/_native.abi3.so",
            f"{build}/libopkiln.so": f"opkiln/{soname}",
            **{folder: f"opkiln/source/{folder}" for folder in _SOURCE},
        }
        build_data["shared_scripts"][f"{build}/opkiln"] = "opkiln"
        build_data["pure_python"] = False
        build_data["tag"] = "cp310-abi3-" + sysconfig.get_platform().replace("-", "_")
