"""The two checks that need more than a command line: types, and the import rules in pyproject.toml."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from importlinter.cli import lint_imports

from .host import ROOT

TOOLS = ("devtools", "miniature", "benchmarks", "client", "samples")


def check_types() -> int:
    """The pack's root is a package under any folder name, which mypy cannot take in place."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        for name in ("nodes", "yose"):
            shutil.copytree(ROOT / name, copy / "pack" / name)
        for name in ("yose", *TOOLS):
            shutil.copytree(ROOT / name, copy / name)
        shutil.copy(ROOT / "__init__.py", copy / "pack")
        shutil.copy(ROOT / "dev.py", copy)
        options = ["--config-file", str(ROOT / "pyproject.toml"), "--cache-dir", str(ROOT / ".mypy_cache")]
        command = [sys.executable, "-m", "mypy", *options, "--explicit-package-bases", "pack", *TOOLS, "dev.py"]
        return subprocess.run(command, cwd=copy).returncode


if __name__ == "__main__":
    raise SystemExit(check_types() or lint_imports(no_cache=True, no_logo=True))
