"""What `shadows` keeps of the real SVOR's results, from its project page, when they stand in for its early estimate."""

import argparse
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from yose.masks.reading import MaskFrames, MaskSettings, Target, read_mask
from yose.plan.compositing import single_window
from yose.plan.effects import find_effects

from ..support.footage import clip_and_mask, folder, frames_of
from ..support.tables import header, row

CLIPS = ("lamp", "toaster", "mop", "gallery", "vase", "car-park")
SETTINGS = MaskSettings(grow=2, feather=3)  # the defaults, scaled from 480p to these 180 rows
PLAIN = 12 / 255  # over 5x5 pixels: a change that is plain to see


class Found(NamedTuple):
    growth: float  # of the matte
    taken_in: float  # of the plain change outside the mask's own matte
    flicker: float  # the share of the matte that is on, or off, for one frame alone, beyond the mask's own
    sheet: Tensor  # every tenth frame: what was added in cyan, over the composite


def effects_of(name: str) -> Found:
    (source, mask), result = clip_and_mask(f"svor/{name}"), frames_of(folder(f"svor/{name}") / "result.mp4")
    frames, height, width = mask.shape
    matte = read_mask(MaskFrames.of(mask), Target((frames, height, width)), SETTINGS)
    effects = find_effects(source, result, matte, single_window(matte), SETTINGS, None)
    before, after = matte.frames() / 255, matte.joined(effects).frames() / 255
    change = F.avg_pool2d((source - result).movedim(-1, 1), 5, 1, 2).abs().mean(1)
    change *= (change > PLAIN) & (before == 0)
    on, own = after > 0.5, (before[:-2] + before[1:-1] + before[2:]) > 0
    blinks = (on[1:-1] != on[:-2]) & (on[1:-1] != on[2:]) & ~own
    tinted = source.lerp(torch.tensor([0.0, 1, 1]), 0.5 * (after - before)[..., None])
    sheet = torch.cat([torch.cat(list(clip[::10]), 1) for clip in (tinted, source.lerp(result, after[..., None]))])
    shares = after.sum() / before.sum() - 1, (change * after).sum() / change.sum(), blinks.sum() / on.sum()
    return Found(float(shares[0]), float(shares[1]), float(shares[2]), sheet)


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--picture", type=Path, help="where to write a contact sheet")


def main(args: argparse.Namespace) -> None:
    header("Clip", "The matte grows by", "Plain change taken in", "Flicker")
    sheets = []
    for name in CLIPS:
        growth, taken_in, flicker, sheet = effects_of(name)
        row(name, f"{growth:.0%}", f"{taken_in:.0%}", f"{flicker:.1%}")
        sheets.append(sheet)
    if args.picture:
        Image.fromarray((torch.cat(sheets) * 255).byte().numpy()).save(args.picture)
    print("\nTargets: the lamp's light, the toaster's reflection and the shadow in mop; under 15% on car-park.")
