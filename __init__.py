"""ComfyUI's entry point for the YOSE node pack."""

from typing import Any

WEB_DIRECTORY = "web"


async def comfy_entrypoint() -> Any:
    from .nodes import YoseExtension  # imported here, so that tools can read this folder without a host

    return YoseExtension()
