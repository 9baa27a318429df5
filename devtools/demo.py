"""Remove an object through the HTTP API of a real host, and write the result with a before/after picture."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from client import remove_object
from yose.files import download
from yose.video.file import VideoFile

from .clips import folder_frames, write_clip
from .host import ROOT
from .server import MINIATURE, install_pack, serve

DOWNLOADS = ROOT / ".host" / "models"
PUBLISHED = {
    "diffusion_models/minimax_remover.safetensors": "https://huggingface.co/zibojia/minimax-remover/resolve/main/"
    "transformer/diffusion_pytorch_model.safetensors",
    "vae/wan_2.1_vae.safetensors": "https://huggingface.co/Comfy-Org/Wan_2.1_ComfyUI_repackaged/resolve/main/"
    "split_files/vae/wan_2.1_vae.safetensors",
}
SAMPLE = ROOT / "samples" / "yose_sample.mp4", ROOT / "samples" / "yose_sample_mask.mp4"


def fetch_published() -> list[Path]:
    """The published MiniMax-Remover and Wan VAE, downloaded once."""
    for name, url in PUBLISHED.items():
        if not (DOWNLOADS / name).exists():
            print(f"Downloading {url}")
            try:
                download(url, DOWNLOADS / name, None)
            except RuntimeError as error:
                raise SystemExit(str(error)) from error
    return [DOWNLOADS / name for name in PUBLISHED]


def before_and_after(before: Path, after: Path, target: Path) -> None:
    """Three moments side by side: the source above, the result below."""
    count, rows = VideoFile(str(before)).facts.shape[0], []
    moments = {count // 5, count // 2, count * 4 // 5}
    for path in (before, after):
        rows.append(np.hstack([rgb for index, rgb in enumerate(VideoFile(str(path)).rgb()) if index in moments]))
    picture = Image.fromarray(np.vstack(rows))
    picture.thumbnail((1920, 1920))
    picture.save(target)


def main() -> None:
    parser = argparse.ArgumentParser("dev.py demo", description=__doc__)
    parser.add_argument("--video", type=Path, help="a video file, or a folder of frames")
    parser.add_argument("--mask", type=Path, help="a video, a folder of frames or one picture; white means remove")
    parser.add_argument("--published", action="store_true", help="download and use the real weights (non-commercial)")
    parser.add_argument("--output", type=Path, default=ROOT / "demo-output", help="the folder to write to")
    parser.add_argument("--set", action="append", default=[], metavar="INPUT=VALUE", help="such as grow=12")
    args = parser.parse_args()
    if (args.video is None) != (args.mask is None):
        parser.error("give both --video and --mask")
    if missing := [path for path in (args.video, args.mask) if path and not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    if args.published:
        fetch_published()
    else:
        print("Using the miniature, a test and demo model. Pass --published for real quality.")
    settings = [] if args.published else [f"{name}={value}" for name, value in MINIATURE.items()]
    args.output.mkdir(parents=True, exist_ok=True)
    result, picture = args.output / "result.mp4", args.output / "before_after.png"
    with tempfile.TemporaryDirectory() as scratch:
        base = Path(scratch)
        video, mask = (args.video, args.mask) if args.video else SAMPLE
        video = write_clip(base / "frames.mp4", folder_frames(video)) if video.is_dir() else video
        mask = write_clip(base / "masks.mp4", (f.amax(-1) for f in folder_frames(mask))) if mask.is_dir() else mask
        install_pack(base)
        with serve(base, [DOWNLOADS]) if args.published else serve(base) as url:
            options = [f"--set={setting}" for setting in [*settings, *args.set]]
            remove_object.main([str(video), str(mask), str(result), "--server", url, *options])
        before_and_after(video, result, picture)
    print(f"Wrote {result} and {picture}")


if __name__ == "__main__":
    main()
