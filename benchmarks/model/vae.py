"""Convolution FLOPs of the full-size VAE: ours against the reference's three encodes and a decode."""

import argparse

from ..support.clips import cases, options  # noqa: F401
from ..support.flops import our_vae, stock_vae
from ..support.tables import header, row

TARGETS = {"1%": "3x", "5%": "1.8x"}


def main(args: argparse.Namespace) -> None:
    header("Mask", "Reference TFLOP", "Our encodes", "Our decode", "Fewer by", "Target")
    for case in cases([name for name in args.cases if name != "100%"]):
        masks = case.masks()
        (encode, decode), ours = stock_vae(masks.pixel.shape), our_vae(masks)
        reference = 3 * encode + decode
        row(case.name, reference, *ours, f"{reference / sum(ours):.2f}x", TARGETS.get(case.name, ""))
