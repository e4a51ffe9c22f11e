"""Building the package compiles its usual kernels, so that a user's first fit need not."""

import os
import subprocess
import sys

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PrecompileHook(BuildHookInterface):
    def initialize(self, version, build_data):
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        source = os.path.join(self.root, "src")
        command = [sys.executable, "-m", "latchhmm.precompile"]
        if subprocess.call(command, cwd=source, env=environment):
            self.app.display_warning("Kernels were not precompiled, and will compile on first use.")
        else:  # The kernels serve only this version of Python on this kind of machine.
            build_data["pure_python"] = False
            build_data["infer_tag"] = True
        build_data["artifacts"].append("/src/latchhmm/jit/compiled/")
