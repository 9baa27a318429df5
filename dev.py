"""Development commands. The first run makes a virtual environment and gets a ComfyUI; only Python is needed.

python dev.py demo        remove an object from a clip through a real ComfyUI
python dev.py test        run the tests; further arguments go to pytest
python dev.py lint        run ruff, mypy and import-linter
python dev.py bench       run a benchmark: docs/benchmarks.md names them
python dev.py workflows   write the templates' API forms
python dev.py help        write the help pages' tables from the nodes' schemas
python dev.py miniature   train the miniature, a test and demo model, again
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

from devtools.host import ROOT, fetch_host, host_dir

ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
COMMANDS = {
    "demo": [["devtools.demo"]],
    "test": [["pytest", "--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder"]],
    "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["devtools.lint"]],
    "bench": [["benchmarks"]],
    "workflows": [["devtools.editor"]],
    "help": [["devtools.help_pages"]],
    "miniature": [["miniature"]],
}


def set_up() -> None:
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    fetch_host(PYTHON)
    lines = (host_dir() / "requirements.txt").read_text().splitlines()
    host = [line for line in lines if "comfyui-workflow-templates" not in line]  # large, and not needed
    ours = [(ROOT / name).read_text() for name in ("requirements.txt", "requirements-dev.txt")]
    wanted, stamp = "\n".join([*host, *ours]), ENVIRONMENT / "installed.txt"
    if not stamp.exists() or stamp.read_text() != wanted:
        print("Installing into .venv. The first time takes some minutes.", flush=True)
        listing = ENVIRONMENT / "wanted.txt"
        listing.write_text(wanted)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "-r", listing], check=True)
        listing.replace(stamp)


def main() -> None:
    name, *arguments = sys.argv[1:] or [""]
    if name not in COMMANDS:
        raise SystemExit(__doc__)
    set_up()
    # The demo and the benchmarks take paths, so they run where they were called.
    folder = Path.cwd() if name in ("demo", "bench") else ROOT
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "COMFYUI_DIR": str(host_dir())}
    for command in COMMANDS[name]:
        if status := subprocess.run([PYTHON, "-m", *command, *arguments], cwd=folder, env=environment).returncode:
            raise SystemExit(status)


if __name__ == "__main__":
    main()
