"""YOSE Remove Object from Video, on files as editors have them."""

from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from comfy_api.latest import InputImpl, Types

from devtools.clips import write_clip
from devtools.pack import run_node
from miniature.scenes import scene, with_object
from support import square
from yose.boxes import Box
from yose.video import file as streaming
from yose.video.file import VideoFile
from yose.video.yuv import YuvFrame

SHAPE = (22, 64, 96)
MASK = square(*SHAPE, 20, 10, 10, speed=2)
PLATE = torch.tensor([0.2, 0.6, 0.4]).expand(*SHAPE, 3)
IMAGES = with_object(PLATE, MASK > 0)
TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")


def make(
    path, images=IMAGES, codec="libx264", pix_fmt="yuv420p", sound="aac", rotation=0, times=None, tags=(1, 1, 1, 1)
):
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, 24, {"crf": "10", "x265-params": "log-level=none"})
        stored = np.rot90((images * 255).round().byte().numpy(), -rotation // 90, (1, 2))
        video.height, video.width, video.pix_fmt = *stored.shape[1:3], pix_fmt
        video.codec_context.time_base = Fraction(1, 24 if times is None else 1000)
        for tag, value in zip(TAGS, tags, strict=False):
            setattr(video.codec_context, tag, value)
        if rotation:
            video.set_display_rotation(rotation)
        audio = sound and container.add_stream(sound, 48000, layout="stereo")
        for index, rgb in enumerate(stored):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            if tags:
                frame = frame.reformat(format=pix_fmt, dst_colorspace=tags[0], dst_color_range=tags[1])
            frame.pts = index if times is None else times[index]
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
        if audio:
            wave = np.sin(np.arange(2000 * len(images)) / 20, dtype=np.float32)
            frame = av.AudioFrame.from_ndarray(np.stack([wave, -wave]) / 2, "fltp", "stereo")
            frame.sample_rate, frame.pts = 48000, 0
            container.mux([*audio.encode(frame), *audio.encode(None)])
    return InputImpl.VideoFromFile(str(path))


@pytest.fixture
def remove(mini, tmp_path):
    def run(video, **inputs):
        """The result as Save Video writes it."""
        inputs = inputs or {"mask": MASK}
        run_node("YOSERemoveVideo", **mini, video=video, steps=2, **inputs)[0].save_to(str(tmp_path / "saved.mp4"))
        return InputImpl.VideoFromFile(str(tmp_path / "saved.mp4"))

    return run


def facts(video):
    frames = list(VideoFile(video.get_stream_source()).frames())
    first = frames[0]
    tags = [getattr(first, tag) for tag in TAGS]
    return (
        [round(frame.time, 4) for frame in frames],
        first.width,
        first.height,
        first.format.name,
        first.rotation,
        tags,
    )


def assert_clean(result, source):
    images, before = result.get_components().images, source.get_components().images
    assert images.shape == before.shape
    assert (images - before[0, -4, -4]).abs().max(-1).values.mean((1, 2)).max() < 0.01
    assert (images - before[0, -4, -4]).abs().max() < 0.25


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="22 frames at 24 fps with sound"),
        pytest.param({"rotation": 90}, id="phone"),
        pytest.param({"rotation": 180, "pix_fmt": "yuv422p"}, id="upside down 422"),
        pytest.param({"rotation": -90, "pix_fmt": "yuv422p10le"}, id="turned 422"),
        pytest.param({"codec": "libx265", "pix_fmt": "yuv420p10le", "tags": (9, 1, 9, 18)}, id="10-bit HLG"),
        pytest.param({"codec": "libx265", "pix_fmt": "yuv444p12le"}, id="12-bit"),
        pytest.param({"tags": (5, 2, 6, 6)}, id="full range 601"),
        pytest.param({"tags": ()}, id="untagged"),
        pytest.param({"times": [40 * t + 13 * (t % 3) for t in range(22)]}, id="variable rate"),
    ],
)
def test_timing_tags_depth_rotation_and_sound_are_kept(remove, tmp_path, options):
    source = make(tmp_path / "source.mp4", **options)
    result = remove(source)
    assert facts(result) == facts(source)
    if "times" not in options:  # a variable rate has only its timestamps
        assert result.get_frame_rate() == source.get_frame_rate()
        assert result.get_duration() == pytest.approx(source.get_duration(), abs=1e-3)
    assert torch.equal(result.get_components().audio["waveform"], source.get_components().audio["waveform"])
    assert_clean(result, source)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("prores.mov", {"codec": "prores_ks", "pix_fmt": "yuv422p10le", "sound": "pcm_s24le"}),
        ("vp9.webm", {"codec": "libvpx-vp9", "sound": "libopus"}),
        ("rgb.mkv", {"codec": "libx264rgb", "pix_fmt": "rgb24", "tags": (), "sound": "flac"}),
        ("old.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p", "tags": (), "sound": "pcm_u8"}),
        ("camera.ts", {"sound": "ac3"}),
        ("silent odd.webm", {"codec": "libvpx-vp9", "images": IMAGES[:, :61, :75], "sound": None}),
    ],
)
def test_other_containers(remove, tmp_path, name, options):
    source = make(tmp_path / name, **options)
    result = remove(source, mask=MASK[:, :61, :75] if "odd" in name else MASK)
    before, after = source.get_components(), result.get_components()
    assert_clean(result, source)
    assert float(after.frame_rate) == pytest.approx(24, abs=0.1)
    if before.audio:
        assert after.audio["waveform"].shape[-1] == pytest.approx(before.audio["waveform"].shape[-1], abs=2100)
        assert after.audio["waveform"].std().item() == pytest.approx(before.audio["waveform"].std().item(), rel=0.05)


def test_untouched_samples_reach_the_encoder_as_they_were(remove, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "QUALITY", "0")
    source = make(tmp_path / "source.mp4", with_object(scene(4, *SHAPE, pan=1), MASK > 0))
    result = remove(source)
    for frames in zip(*(VideoFile(v.get_stream_source()).frames() for v in (source, result)), strict=True):
        before, after = (YuvFrame(frame, 0).planes for frame in frames)
        for plane, other, step in zip(before, after, (1, 2, 2), strict=True):
            assert np.array_equal(plane[46 // step :], other[46 // step :])
            assert not np.array_equal(plane, other)


def test_frames_read_as_the_host_reads_them(tmp_path):
    for index, tags in enumerate([(1, 1), (5, 2), (9, 1), ()]):
        source = make(tmp_path / f"{index}.mp4", scene(4, 1, 64, 96), pix_fmt="yuv444p", tags=tags)
        ours = YuvFrame(next(VideoFile(source.get_stream_source()).frames()), 0).read(Box(0, 0, 64, 96))
        assert (ours.clamp(0, 1) - source.get_components().images[0]).abs().max() < 1.5 / 255


def test_a_mask_video_is_matched_by_frame_index(remove, tmp_path):
    source = InputImpl.VideoFromFile(str(write_clip(tmp_path / "source.mp4", IMAGES, Fraction(24000, 1001))))
    expected = remove(source).get_components().images
    for rate, frames in ((Fraction(23976, 1000), MASK), (60, MASK[..., None] * torch.tensor([1, 0, 0]))):
        mask = InputImpl.VideoFromFile(str(write_clip(tmp_path / "mask.mp4", frames, rate)))
        assert torch.equal(remove(source, mask_video=mask).get_components().images, expected)


def test_a_trimmed_video_is_processed_as_trimmed(remove, tmp_path):
    source = make(tmp_path / "source.mp4").as_trimmed(0.25, 0.5)
    mask = InputImpl.VideoFromFile(str(write_clip(tmp_path / "mask.mp4", MASK))).as_trimmed(0.25, 0.5)
    result = remove(source, mask_video=mask)
    assert_clean(result, source)
    assert facts(result)[0][0] == 0
    ours, expected = (video.get_components().audio["waveform"] for video in (result, source))
    assert ours.shape[-1] == pytest.approx(24000, abs=1024)
    assert (ours[..., 2048:20000] - expected[..., 2048:20000]).abs().max() < 0.05


def test_frames_in_memory_are_not_encoded(mini):
    video = InputImpl.VideoFromComponents(Types.VideoComponents(images=IMAGES, frame_rate=Fraction(24)))
    result = run_node("YOSERemoveVideo", **mini, video=video, mask=MASK, steps=2)[0]
    assert torch.equal(
        result.get_components().images, run_node("YOSERemove", **mini, images=IMAGES, mask=MASK, steps=2)[0]
    )


def test_at_most_one_window_of_frames_is_held(remove, tmp_path, monkeypatch):
    held, fetch = [], streaming.StreamedClip._frame
    monkeypatch.setattr(
        streaming.StreamedClip, "_frame", lambda self, i: (fetch(self, i), held.append(len(self._held)))[0]
    )
    mask = square(400, 32, 48, 4, 4, 6)
    mask[170:330] = 0
    source = make(tmp_path / "long.mp4", with_object(PLATE[:1, :32, :48].expand(400, -1, -1, -1), mask > 0))
    assert_clean(remove(source, mask=mask), source)
    assert max(held) == 81


def test_an_empty_mask_returns_the_video_itself(mini, tmp_path):
    source = make(tmp_path / "source.mp4")
    assert run_node("YOSERemoveVideo", **mini, video=source, mask=torch.zeros(SHAPE))[0] is source


def test_bad_inputs_get_clear_errors_and_leave_no_file(remove, tmp_path, host_folders):
    source = make(tmp_path / "source.mp4")
    (tmp_path / "cut.mp4").write_bytes((tmp_path / "source.mp4").read_bytes()[:3000])
    alpha = make(tmp_path / "alpha.mov", codec="png", pix_fmt="rgba", tags=())
    before = set((host_folders / "temp").iterdir())
    for video, inputs, message in (
        (source, {"grow": 6}, "either `mask` or `mask_video`"),
        (source, {"mask": MASK, "mask_video": source}, "not both"),
        (source, {"mask_video": make(tmp_path / "short.mp4", IMAGES[:20])}, "22 frames.*20"),
        (InputImpl.VideoFromFile(str(tmp_path / "cut.mp4")), {}, "cut.mp4 is damaged"),
        (alpha, {}, "alpha.mov has an alpha channel"),
    ):
        with pytest.raises(ValueError, match=message):
            remove(video, **inputs)
    assert set((host_folders / "temp").iterdir()) == before
