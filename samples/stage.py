"""Make the sample files: `python samples/stage.py`, with the development environment's Python.

A ball and a logo are staged on a photograph of a launch pad, by SpaceX, which scikit-image has as public domain.
"""

import sys
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).resolve().parent
FRAMES, HEIGHT, WIDTH = 33, 352, 640
RADIUS = 34


def _ball(frame: int) -> tuple[np.ndarray, np.ndarray]:
    """Its colours and its alpha: a shaded ball with stripes, which drifts across the towers."""
    along = frame / (FRAMES - 1)
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    dx, dy = (x - 60 - 520 * along) / RADIUS, (y - 250 + 70 * np.sin(2.4 * along)) / RADIUS
    dz = np.sqrt((1 - dx**2 - dy**2).clip(0))
    stripes = (np.sin(5 * np.arctan2(dx, dz + 1e-6) + 6 * along) * 6).clip(-1, 1)[..., None] / 2 + 0.5
    light = (0.35 + 0.75 * (0.75 * dz - 0.4 * dx - 0.5 * dy).clip(0))[..., None]
    colours = light * (stripes * (0.9, 0.15, 0.1) + (1 - stripes) * (0.95, 0.9, 0.8))
    return colours.clip(0, 1), (RADIUS * (1 - np.hypot(dx, dy)) + 0.5).clip(0, 1)


def _logo() -> np.ndarray:
    layer = Image.new("L", (WIDTH, HEIGHT))
    ImageDraw.Draw(layer).text((490, 308), "LOGO", 255, ImageFont.load_default(16))
    return np.array(layer) / 255


def main() -> None:
    sys.path.insert(0, str(HERE.parent))
    from devtools.clips import write_clip

    logo, frames, masks = _logo(), [], []
    plate = skimage.data.rocket()[-HEIGHT:] / 255
    plate += (1 - plate) * 0.85 * logo[..., None]
    for colours, alpha in map(_ball, range(FRAMES)):
        frames.append(torch.from_numpy(plate + (colours - plate) * alpha[..., None]))
        masks.append(torch.from_numpy((alpha > 0) | (logo > 0)))
    write_clip(HERE / "yose_sample.mp4", frames, pix_fmt="yuv420p", crf=14)
    write_clip(HERE / "yose_sample_mask.mp4", masks, pix_fmt="yuv420p")
    Image.fromarray((plate * 255).round().astype(np.uint8)).save(HERE / "yose_sample.jpg", quality=92)
    Image.fromarray(logo > 0).save(HERE / "yose_sample_logo.png")


if __name__ == "__main__":
    main()
