"""The pack as users get it, outside the checkout. These tests see committed files only."""

import json
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pathspec
import pytest

from client import remove_object
from devtools.demo import SAMPLE
from devtools.host import ROOT, host_dir
from devtools.server import MINIATURE, serve
from yose.video.file import VideoFile

WITHOUT_A_HOST = """
import importlib, pkgutil, sys, torch, yose
from yose.fill.prefill import prefill
from yose.masks.embedding import embed
for module in pkgutil.walk_packages(yose.__path__, "yose."):
    if not module.name.startswith("yose.host."):
        importlib.import_module(module.name)
matte = torch.zeros(1, 32, 32, dtype=torch.uint8)
matte[:, 12:14, 12:14] = 255
filled = prefill(0.25 + (matte > 0)[..., None].expand(-1, -1, -1, 3), embed(matte))
assert "comfy" not in sys.modules and yose.__file__.startswith(sys.argv[1])
print(round(float(filled.max()), 3))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone") / "custom_nodes" / "my-yose-pack"
    run("git", "clone", "--quiet", ROOT.as_uri(), folder)
    return folder


@pytest.fixture(scope="module")
def archive(clone, tmp_path_factory):
    """What the registry's packer makes: the tracked files, less those that .comfyignore names."""
    ignored = pathspec.GitIgnoreSpec.from_lines((clone / ".comfyignore").read_text().splitlines())
    with zipfile.ZipFile(tmp_path_factory.mktemp("archive") / "node.zip", "w") as packed:
        for name in ignored.match_files(run("git", "ls-files", cwd=clone).splitlines(), negate=True):
            packed.write(clone / name, name)
    return zipfile.ZipFile(packed.filename)


@pytest.mark.parametrize("source", ["clone", "archive"])
def test_the_main_job_runs_from(source, clone, archive, tmp_path):
    base = clone.parent.parent if source == "clone" else tmp_path
    if source == "archive":
        archive.extractall(base / "custom_nodes" / "comfyui-yose")
    clip, mask = SAMPLE
    with serve(base) as url:
        settings = [f"--set={name}={value}" for name, value in (MINIATURE | {"steps": 2, "frames": "0-8"}).items()]
        remove_object.main([str(clip), str(mask), str(tmp_path / "out.mp4"), "--server", url, *settings])
    assert (base / "input" / "yose_sample_logo.png").exists()
    assert VideoFile(str(tmp_path / "out.mp4")).facts.shape == VideoFile(str(clip)).facts.shape


def test_the_archive_has_no_development_files_or_banned_calls(archive):
    names = archive.namelist()
    assert not [
        name for name in names if re.match(r"tests/|devtools/|benchmarks/|client/|docs/|dev\.py|.*\.safetensors", name)
    ]
    assert not [
        n
        for n in names
        if n.endswith(".py") and re.search(rb"\b(eval|exec)\(|subprocess|urlopen|environ\b|getenv", archive.read(n))
    ]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_method_installs_and_runs_without_a_host(source, clone, tmp_path):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, clone)
        package = next(tmp_path.glob("*.whl"))
    site = tmp_path / "site"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        package,
    )
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"yose", "comfyui_yose"}
    installed = {path.relative_to(site).as_posix() for path in (site / "yose").rglob("*.py")}
    assert installed == set(run("git", "ls-files", "yose", cwd=clone).split())
    assert run(sys.executable, "-c", WITHOUT_A_HOST, site, cwd=site, env={}).strip() == "0.25"


DEPENDENCIES = re.findall(
    r'"(.*?)"', re.search(r"^dependencies = (.*)", (ROOT / "pyproject.toml").read_text(), re.M)[1]
)
REQUIRED = re.findall(r"^[\w-]+", (ROOT / "requirements.txt").read_text(), re.M)
# What a ComfyUI of a year ago has, with the version pins that its packages bring.
YEAR_OLD = {
    "av": "16.0.1",
    "einops": "0.8.1",
    "huggingface_hub": "0.36.0",
    "numpy": "2.2.6",
    "opencv_python": "4.11.0.86",
    "pillow": "11.3.0",
    "psutil": "7.1.0",
    "requests": "2.32.5",
    "safetensors": "0.6.2",
    "scipy": "1.15.3",
    "tokenizers": "0.22.1",
    "torch": "2.8.0",
    "transformers": "4.57.3",
}


def test_the_requirements_are_the_dependencies_that_the_host_lacks():
    host = {re.split(r"[^\w-]", line)[0].lower() for line in (host_dir() / "requirements.txt").read_text().splitlines()}
    assert set(DEPENDENCIES) - host == set(REQUIRED)


def test_installing_changes_no_package_of_a_year_old_environment(tmp_path):
    venv.create(tmp_path)
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path}))
    for name, version in YEAR_OLD.items():  # pip's resolver reads only this
        (site / f"{name}-{version}.dist-info").mkdir()
        (site / f"{name}-{version}.dist-info" / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
    pip = [sys.executable, "-m", "pip", "--python", tmp_path, "install", "--dry-run", "--quiet", "--report", "-"]
    report = json.loads(run(*pip, "-r", ROOT / "requirements.txt", *DEPENDENCIES))
    assert {item["metadata"]["name"].lower() for item in report["install"]} == {name.lower() for name in REQUIRED}
