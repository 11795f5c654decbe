"""Builds the libraries and programs with the Makefile, and puts them into the wheel."""

import shutil
import subprocess
import sysconfig
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.stage = tempfile.mkdtemp()
        subprocess.run(
            ["make", "install", f"DESTDIR={self.stage}", "PREFIX="], cwd=self.root, check=True
        )
        for name in ("gcdt", "cuacd"):
            build_data["force_include"][f"{self.stage}/lib/lib{name}.so"] = f"{name}/lib{name}.so"
            build_data["shared_scripts"][f"{self.stage}/bin/{name}"] = name
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.stage)
