"""Masks as trackers and compositors save them."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from devtools.pack import run_node
from media import encode, ffmpeg, load, needs_ffmpeg, pixels, run, save
from miniature.scenes import HELD_OUT_SEEDS, scene, with_object
from support import square
from yose.host.media.sources import mask_frames
from yose.masks.embedding import OPAQUE
from yose.masks.reading import MaskFrames, MaskSettings, Target, read_mask
from yose.video.as_mask import as_mask
from yose.video.file import VideoFile

pytestmark = needs_ffmpeg
SHAPE = (6, 96, 160)
MASK, OTHER = square(*SHAPE, 20, 21, 25, speed=3), square(*SHAPE, 55, 100, 25, speed=-3)
H264 = "-c:v libx264 -pix_fmt yuv420p -crf 23"


def read(path, **settings):
    """What the video node makes of a mask video, and what the other nodes make of it through Mask from Video."""
    masks = (
        mask_frames("mask", None, load(path), lambda done: None),
        MaskFrames.of(run_node("YOSEMaskFromVideo", video=load(path))[0]),
    )
    return [read_mask(mask, Target(SHAPE), MaskSettings(grow=0, **settings)).frames() == OPAQUE for mask in masks]


def assert_reads_as(path, expected, **settings):
    """But for a rim of two pixels."""
    grown, core = (sign * torch.nn.functional.max_pool2d(sign * expected, 5, 1, 2) > 0 for sign in (1, -1))
    for mask in read(path, **settings):
        assert mask[core].all()
        assert not mask[~grown].any()


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("a.mov", "-c:v prores_ks -pix_fmt yuva444p10le"), ("a.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p")],
)
def test_a_matte_in_the_alpha_channel_is_the_mask(name, arguments, tmp_path):
    assert_reads_as(
        encode(torch.cat([0.6 + 0.4 * scene(1, *SHAPE), MASK[..., None]], -1), arguments, tmp_path / name), MASK
    )
    opaque = torch.cat([MASK[..., None].expand(*SHAPE, 3), torch.ones(*SHAPE, 1)], -1)
    assert_reads_as(encode(opaque, arguments, tmp_path / name), MASK)


@pytest.mark.parametrize("tags", ["", "-colorspace bt709"])
@pytest.mark.parametrize(
    "colours", [((128, 0, 0), (0, 128, 0)), ((0, 0, 128), (64, 0, 0)), ((128, 128, 128), (255, 255, 0))]
)
def test_label_colours_are_all_removed(colours, tags, tmp_path):
    labels = sum(
        mask[..., None] * torch.tensor(colour) / 255 for mask, colour in zip((MASK, OTHER), colours, strict=True)
    )
    assert_reads_as(encode(labels, f"{H264} {tags}", tmp_path / "a.mp4"), MASK + OTHER)


def test_small_whole_numbers_are_labels(tmp_path):
    for number, frame in enumerate((MASK + 2 * OTHER).byte().numpy()):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    assert_reads_as(ffmpeg(f"-i {tmp_path / '%d.png'} -c:v ffv1", tmp_path / "a.mkv"), MASK + OTHER)
    for form in (MASK / 255, MASK.byte(), MASK.long(), MASK.bool(), (MASK * 253 + 2).byte()):
        assert torch.equal(
            read_mask(MaskFrames.of(form), Target(SHAPE), MaskSettings(grow=0)).frames() == OPAQUE, MASK > 0
        )
    noise = torch.randint(0, 3, SHAPE) / 255
    assert read_mask(MaskFrames.of(noise), Target(SHAPE), MaskSettings()).empty


def test_each_grey_level_is_wholly_in_or_out(tmp_path):
    levels = 255 - 128 * square(*SHAPE, 10, 10, 70) - 127 * MASK + 1.5 * torch.randn(SHAPE)
    path = encode((levels / 255).clamp(0, 1)[..., None].expand(*SHAPE, 3), H264, tmp_path / "a.mp4")
    assert_reads_as(path, square(*SHAPE, 10, 10, 70), invert=True)
    assert_reads_as(path, MASK, invert=True, threshold=0.63)


def test_a_real_four_level_mask_has_no_holes(footage, tmp_path):
    levels = pixels(footage / "void-BigBen" / "mask.mp4")[::10]
    mask = as_mask(VideoFile(str(encode(1 - levels, H264, tmp_path / "a.mp4"))))
    found = read_mask(mask, Target(tuple(levels.shape[:3])), MaskSettings(grow=0)).frames() == OPAQUE
    for level, wanted in ((0, True), (127, True), (255, False)):
        flat = ndimage.binary_erosion((255 * levels[..., 0] - level).abs() < 8, np.ones((1, 5, 5)))
        assert flat.any()
        assert (found.numpy()[flat] == wanted).all()


def test_a_mask_at_the_displayed_aspect_is_fitted(mini, tmp_path):
    source = encode(scene(1, *SHAPE), f"{H264} -vf setsar=2", tmp_path / "a.mp4")
    fill = run_node("YOSERemoveVideo", **mini, video=load(source), mask=MASK.repeat_interleave(2, 2), steps=1)[1]
    matte = pixels(save(fill, "FFV1", "matte")[0], "gray16le")[..., 0]
    assert matte[MASK > 0].eq(1).all()
    assert not matte[:, :, 80:].any()


def test_subsampled_colour_keeps_nothing_of_the_object(mini, tmp_path):
    results = []
    for colour in ((1.0, 0, 0), (0, 0, 1.0)):
        images = torch.where(MASK[..., None] > 0, torch.tensor(colour), scene(HELD_OUT_SEEDS + 2, *SHAPE))
        source = encode(images, "-c:v ffv1 -pix_fmt yuv420p", tmp_path / f"{colour[0]}.mkv")
        fill = run_node("YOSERemoveVideo", **mini, video=load(source), mask=MASK, grow=0, feather=0, steps=2)[1]
        results.append(pixels(save(fill)[0]))
    assert (results[0] - results[1]).abs().max() < 4 / 255


def test_a_wall_above_legal_white_gets_a_fill_to_match(mini, tmp_path):
    planes = np.full((SHAPE[0], 3, *SHAPE[1:]), 512, "<u2")
    planes[:, 0] = np.where(MASK > 0, 200, 1000)
    source = ffmpeg("-f rawvideo -pix_fmt yuv444p10le -s 160x96 -i - -c:v ffv1", tmp_path / "a.mkv", planes.tobytes())
    fill = run_node("YOSERemoveVideo", **mini, video=load(source), mask=MASK)[1]
    luma = np.frombuffer(run("ffmpeg", "-i", save(fill)[0], "-f", "rawvideo", "-"), "<u2").reshape(planes.shape)[:, 0]
    assert abs(luma[MASK > 0].mean() - 1000) < 6


def test_protect_as_a_video_equals_protect_as_a_mask(mini, tmp_path):
    source = load(encode(with_object(scene(1, *SHAPE), MASK > 0), "-c:v ffv1", tmp_path / "a.mkv"))
    protect = square(*SHAPE, 30, 20, 12, speed=4)
    video = load(encode(protect[..., None].expand(*SHAPE, 3), "-c:v ffv1 -pix_fmt yuv444p", tmp_path / "p.mkv"))
    results = [
        run_node("YOSERemoveVideo", **mini, video=source, mask=MASK, steps=1, **inputs)[0].get_components().images
        for inputs in ({"protect": protect}, {"protect_video": video})
    ]
    assert torch.equal(*results)
    assert torch.equal(results[0][protect > 0], source.get_components().images[protect > 0])
