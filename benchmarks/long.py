"""How time and memory grow with a clip's length and size, through the nodes, on the miniature test and demo model.

Each run has a process of its own, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from devtools.clips import write_clip
from devtools.host import import_host
from miniature.scenes import scene, with_object

LENGTHS = (81, 810)
SIZE = (240, 432)


def _frames(count: int, size: tuple[int, int], side: int) -> Iterator[tuple[Tensor, Tensor]]:
    """A still scene in which a square swings back and forth at two pixels a frame."""
    plate = torch.nn.functional.interpolate(scene(0, 1, *SIZE).movedim(-1, 1), size, mode="bilinear").movedim(1, -1)
    for index in range(count):
        mask, left = torch.zeros(1, *size, dtype=torch.bool), size[1] // 4 + 2 * abs(index % 160 - 80)
        mask[:, size[0] // 3 : size[0] // 3 + side, left : left + side] = True
        yield with_object(plate, mask)[0], mask[0]


def _run(node: str, count: int, size: tuple[int, int], side: int, steps: int) -> tuple[float, float, float]:
    """Seconds, seconds in the model, and peak bytes beyond the node's input and output."""
    import_host()
    import folder_paths
    from comfy_api.latest import InputImpl

    from devtools.evaluate import load_miniature
    from devtools.pack import run_node
    from yose.host.measure import measure
    from yose.host.patch.patcher import patch_model

    model, vae, diffsim = load_miniature()
    models = {"model": patch_model(model, diffsim), "vae": vae}
    with tempfile.TemporaryDirectory() as scratch:
        folder_paths.set_temp_directory(scratch)
        run_node("YOSERemove", **models, images=torch.rand(5, 64, 64, 3), mask=torch.eye(64))  # warm up
        if node == "YOSERemove":
            images, mask = torch.empty(count, *size, 3), torch.empty(count, *size)
            for index, pair in enumerate(_frames(count, size, side)):
                images[index], mask[index] = pair
            inputs, output = (
                {"images": images, "mask": mask},
                images.nbytes,
            )  # the matte is made last, and is mostly untouched pages
        else:
            inputs, output = {}, 0
            for index, name in enumerate(("video", "mask_video")):
                frames = (pair[index] for pair in _frames(count, size, side))
                inputs[name] = InputImpl.VideoFromFile(
                    str(write_clip(Path(scratch) / f"{name}.mp4", frames, 24, "yuv420p"))
                )
        with measure(ram=True) as run:
            line = run_node(node, **models, **inputs, steps=steps).ui["text"][0]
    model_time = sum(float(seconds) for seconds in re.findall(r"(?:encode|sample|decode) ([\d.]+) s", line))
    return run.seconds, model_time, run.peak - output


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--lengths-only", action="store_true")


def main(args: argparse.Namespace) -> None:
    from .support.tables import header, row

    def run(node: str, count: int, size: tuple[int, int], side: int, steps: int) -> tuple[float, float, float]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_run, node, count, size, side, steps).result()

    header("Node", "Frames of 432x240, 4 steps", "ms a frame", "Peak MB beyond input and output")
    for node in ("YOSERemoveVideo", "YOSERemove"):
        for count in LENGTHS:
            seconds, _, peak = run(node, count, SIZE, 40, 4)
            row(node, count, 1000 * seconds / count, round(peak / 1e6))
    print("\nTargets: time a frame within 25%, and the streaming node's memory within 15%.")
    if args.lengths_only:
        return
    header("A 100-pixel object, 33 frames, 12 steps", "Model, s", "Whole node, s", "Peak MB")
    for name, size in (("720p", (720, 1280)), ("4K", (2160, 3840))):
        seconds, model_time, peak = run("YOSERemoveVideo", 33, size, 100, 12)
        row(name, model_time, seconds, round(peak / 1e6))
    print("\nTarget: model time in 4K at most 1.5x that in 720p.")
