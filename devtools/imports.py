"""Check the import rules in pyproject.toml. import-linter cannot be run with `python -m`."""

from importlinter.cli import lint_imports

if __name__ == "__main__":
    raise SystemExit(lint_imports(no_cache=True, no_logo=True))
