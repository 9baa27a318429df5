"""Convolution FLOPs of the full-size VAE: ours against the reference's three encodes and a decode."""

import argparse

import torch

from devtools.seeded import seeded_vae
from yose.grid import BLOCK
from yose.host.vae import decode_into, encode_alike

from .clips import cases, options  # noqa: F401
from .flops import our_vae, stock_vae
from .measure import header, measure, row

WHOLE = (5, 240, 416)
TARGETS = {"1%": "3x", "5%": "1.8x"}


@torch.inference_mode()
def _time_whole_frames() -> None:
    """With nothing to skip, what is left is the gain from our memory layout."""
    vae, video = seeded_vae(), torch.rand(*WHOLE, 3)
    blocks = torch.ones(WHOLE[0], WHOLE[1] // BLOCK, WHOLE[2] // BLOCK, dtype=torch.bool)
    vae.decode(vae.encode(video[:, :64, :64]))  # warm up
    with measure() as stock:
        vae.decode(vae.encode(video))
    with measure() as ours:
        (latent,) = encode_alike(vae, [video * 2 - 1], blocks, lambda done: None)
        decode_into(vae, latent, blocks, video, lambda done: None)
    print(f"\nA whole encode and decode of {WHOLE} at real width, with seeded weights in {vae.vae_dtype}:")
    print(f"stock {stock.seconds:.1f} s, ours {ours.seconds:.1f} s, {stock.seconds / ours.seconds:.2f}x")


def main(args: argparse.Namespace) -> None:
    header("Mask", "Reference TFLOP", "Our encodes", "Our decode", "Fewer by", "Target")
    for case in cases([name for name in args.cases if name != "100%"]):
        masks = case.masks()
        (encode, decode), ours = stock_vae(masks.pixel.shape), our_vae(masks)
        reference = 3 * encode + decode
        row(case.name, reference, *ours, f"{reference / sum(ours):.2f}x", TARGETS.get(case.name, ""))
    _time_whole_frames()
