"""Write each help page from its node's schema. Only the text between the description and the tables is by hand."""

import json
from pathlib import Path
from typing import Any

from .host import ROOT, import_host


def _default(item: Any) -> str:
    default = getattr(item, "default", None)
    if default is None and (options := getattr(item, "options", None)) and not item.id.endswith("_name"):
        default = options[0]
    if default is None:
        return "optional" if item.optional else ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`" if default != "" else "empty"


def page(schema: Any) -> tuple[Path, str]:
    """A node's help page, and what it should hold."""
    path = ROOT / "web" / "docs" / f"{schema.node_id}.md"
    paragraphs = path.read_text("utf-8").strip().split("\n\n")[2:] if path.exists() else []
    inputs = [f"| `{item.id}` | {_default(item)} | {item.tooltip} |" for item in schema.inputs]
    outputs = [
        f"| {f'`{out.display_name}`' if out.display_name else out.io_type} | {out.tooltip} |" for out in schema.outputs
    ]
    parts = [f"# {schema.display_name}", schema.description]
    parts += [text for text in paragraphs if not text.startswith(("| Input |", "| Output |"))]
    parts.append("\n".join(["| Input | Default | Meaning |", "| --- | --- | --- |", *inputs]))
    if outputs:
        parts.append("\n".join(["| Output | Meaning |", "| --- | --- |", *outputs]))
    return path, "\n\n".join(parts) + "\n"


def main() -> None:
    import_host()
    from .pack import node_classes

    for node in node_classes().values():
        path, text = page(node.define_schema())
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
