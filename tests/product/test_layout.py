"""The rules of docs/architecture.md that import-linter does not check."""

import re

import pytest

from devtools.help_pages import page
from devtools.host import ROOT
from devtools.pack import node_classes
from yose import VERSION
from yose.host.models.families import FAMILIES

SOURCE = [path for folder in ("yose", "nodes") for path in (ROOT / folder).rglob("*.py")]


def without_prose(string):
    return "" if " " in string[0] else string[0]


def test_only_the_families_know_a_models_name():
    names = "|".join(
        f"[\"']{family.name}[\"']|{family.name.upper()}\\.|\\b{type(family).__name__}[(),]" for family in FAMILIES
    )
    asks = re.compile(rf"{names}|\.family\s*(==|!=|in\b)|family\.name")
    code = {path: re.sub(r'".*?"', without_prose, path.read_text()) for path in SOURCE if path.parent.name != "models"}
    assert [path.name for path, text in code.items() if asks.search(text)] == []


@pytest.mark.parametrize("node", node_classes())
def test_the_help_page_follows_the_schema(node):
    path, text = page(node_classes()[node].define_schema())
    assert path.read_text("utf-8") == text, "run dev.py help"


def test_the_version_is_the_packages():
    assert f'version = "{VERSION}"' in (ROOT / "pyproject.toml").read_text()
