"""Remove an object from a clip on a running ComfyUI server. Needs only aiohttp.

python client/remove_object.py clip.mp4 mask.mp4 result.mp4 --server http://127.0.0.1:8188 --set seed=7
"""

import argparse
import asyncio
import json
import mimetypes
import sys
import uuid
from pathlib import Path
from typing import Any

import aiohttp

WORKFLOWS = Path(__file__).resolve().parent.parent / "workflows" / "api"
Prompt = dict[str, dict[str, Any]]


def set_input(prompt: Prompt, name: str, value: str) -> None:
    """Set an input on every node that has it as a widget. Text stays text; any other value is read as JSON."""
    nodes = [node["inputs"] for node in prompt.values() if not isinstance(node["inputs"].get(name, []), list)]
    if not nodes:
        raise SystemExit(f"No node of the workflow has a setting named {name}.")
    for inputs in nodes:
        inputs[name] = value if isinstance(inputs[name], str) else json.loads(value)


async def upload(session: aiohttp.ClientSession, path: Path, prompt: Prompt, title: str) -> None:
    """Upload a file for the loader with this title. The server renames it if that name holds other content."""
    with path.open("rb") as file:
        form = aiohttp.FormData(quote_fields=False)
        form.add_field("image", file, filename=path.name)
        reply = await (await session.post("/upload/image", data=form, raise_for_status=True)).json()
    for node in prompt.values():
        if node["_meta"]["title"] == title:
            node["inputs"]["file" if "file" in node["inputs"] else "image"] = reply["name"]


async def run(session: aiohttp.ClientSession, prompt: Prompt) -> dict[str, Any]:
    """Submit a prompt, show its progress, and return its nodes' outputs. Exits with the node's message on failure."""
    client = uuid.uuid4().hex
    async with session.ws_connect("/ws", params={"clientId": client}, heartbeat=None, max_msg_size=0) as socket:
        reply = await (await session.post("/prompt", json={"prompt": prompt, "client_id": client})).json()
        if refused := [(node, error) for node in reply.get("node_errors", {}).values() for error in node["errors"]]:
            raise SystemExit("\n".join(f"{n['class_type']}: {e['message']}: {e['details']}" for n, e in refused))
        if "error" in reply:
            raise SystemExit(reply["error"]["message"])
        async for message in socket:
            event = message.json() if message.type == aiohttp.WSMsgType.TEXT else {}
            kind, data = event.get("type"), event.get("data", {})
            if data.get("prompt_id") != reply["prompt_id"]:
                continue
            if kind == "progress":
                print(f"\r{data['value'] / data['max']:4.0%}", end="", file=sys.stderr, flush=True)
            elif kind == "execution_error":
                raise SystemExit(f"\n{data['node_type']}: {data['exception_message'].strip()}")
            elif kind == "execution_interrupted":
                raise SystemExit("\nThe job was cancelled.")
            elif kind == "executing" and data["node"] is None:  # sent once the history is written
                history = await (await session.get(f"/history/{reply['prompt_id']}")).json()
                return history[reply["prompt_id"]]["outputs"]
    raise SystemExit("\nThe server closed the connection before the job ended.")


def connect(server: str) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(server, timeout=aiohttp.ClientTimeout(total=None, connect=30))


async def remove(args: argparse.Namespace) -> None:
    still = (mimetypes.guess_type(args.mask)[0] or "").startswith("image/")
    workflow = args.workflow or WORKFLOWS / ("remove_logo.json" if still else "remove_with_mask_video.json")
    prompt = json.loads(workflow.read_text("utf-8-sig"))
    for name, _, value in (s.partition("=") for s in ["channel=red"] * (still and not args.workflow) + args.set):
        set_input(prompt, name, value)
    async with connect(args.server) as session:
        await upload(session, args.video, prompt, "Clip")
        await upload(session, args.mask, prompt, "Mask")
        outputs = await run(session, prompt)
        print("\r" + " ".join(line for output in outputs.values() for line in output.get("text", [])), file=sys.stderr)
        saved = next(outputs[key] for key, node in prompt.items() if node["class_type"] == "SaveVideo")["images"][0]
        response, partial = await session.get("/view", params=saved, raise_for_status=True), Path(f"{args.output}.part")
        with partial.open("wb") as file:
            async for block in response.content.iter_any():
                file.write(block)
        partial.replace(args.output)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("mask", type=Path, help="a video, or one picture for the whole clip; white means remove")
    parser.add_argument("output", type=Path, help="the MP4 file to write")
    parser.add_argument("--server", default="http://127.0.0.1:8188")
    parser.add_argument("--workflow", type=Path, help="an API workflow with loaders titled Clip and Mask")
    parser.add_argument("--set", action="append", default=[], metavar="INPUT=VALUE", help="such as grow=12")
    args = parser.parse_args(arguments)
    if args.output.resolve() in (args.video.resolve(), args.mask.resolve()) or not args.output.parent.is_dir():
        parser.error("the output must be in an existing folder, and must not be one of the inputs")
    try:
        asyncio.run(remove(args))
    except (aiohttp.ClientError, OSError, json.JSONDecodeError) as error:
        raise SystemExit(f"{type(error).__name__}: {error}") from error


if __name__ == "__main__":
    main()
