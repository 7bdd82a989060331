"""A compiler that cannot build the core is refused at once, in one line."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ADVICE = "daskops needs a C++ compiler: install g++ 12 or later, or clang++ 16 or later"


@pytest.mark.parametrize("tool", ["make", "cmake"])
def test_an_old_compiler_is_refused(tool, tmp_path):
    program = shutil.which(tool, path=Path(sys.executable).parent) or shutil.which(tool)
    if not program or not shutil.which("g++"):
        pytest.skip(f"needs {tool} and g++")
    compiler = tmp_path / "old-g++"
    compiler.write_text('#!/bin/sh\nexec g++ -U__GNUC__ -D__GNUC__=11 "$@"\n')
    compiler.chmod(0o755)
    arguments = {
        "make": ["-C", ROOT, f"VENV={tmp_path}", "PYTHON=false", tmp_path / "can-build"],
        "cmake": ["-S", ROOT, "-B", tmp_path / "build"],
    }
    environment = {"PATH": os.environ["PATH"], "CXX": str(compiler)}
    done = subprocess.run(
        [program, *arguments[tool]], env=environment, capture_output=True, text=True, timeout=60
    )
    assert done.returncode and ADVICE in map(str.strip, done.stderr.splitlines())


def test_windows_is_sent_to_wsl(tmp_path):
    cmake = shutil.which("cmake", path=Path(sys.executable).parent) or shutil.which("cmake")
    if not cmake:
        pytest.skip("needs cmake")
    command = [cmake, "-S", ROOT, "-B", tmp_path, "-DCMAKE_SYSTEM_NAME=Windows"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode and "install it in WSL" in done.stderr
