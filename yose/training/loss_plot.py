"""A picture of a training run's loss."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import uniform_filter1d

WIDTH, HEIGHT, MARGIN = 640, 360, 48


def plot_losses(losses: Sequence[float]) -> Image.Image:
    """Each step's loss in grey, and its moving average in blue."""
    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    draw, values = ImageDraw.Draw(image), np.array(losses)
    low, high = values.min(), values.max()
    xs = np.linspace(MARGIN, WIDTH - MARGIN, len(values))
    draw.rectangle((MARGIN, MARGIN, WIDTH - MARGIN, HEIGHT - MARGIN), outline="black")
    for curve, colour in ((values, "silver"), (uniform_filter1d(values, len(values) // 10 + 1), "royalblue")):
        ys = HEIGHT - MARGIN - (curve - low) / max(high - low, 1e-9) * (HEIGHT - 2 * MARGIN)
        draw.line(list(zip(xs, ys, strict=True)), colour, 2)
    draw.text((MARGIN, MARGIN - 20), f"Masked flow-matching loss, steps 1 to {len(values)}", "black")
    draw.text((4, MARGIN), f"{high:.4f}", "black")
    draw.text((4, HEIGHT - MARGIN - 10), f"{low:.4f}", "black")
    return image
