"""What newer hosts ask of a VIDEO, called as their Save Video, Crop Video and Concatenate Video call it."""

import io
import tracemalloc

import numpy as np
import pytest
import torch
from comfy_api.latest import Input, InputImpl

from cases import CLEAN, IMAGES, LOGO, MASK, assert_clean, remove, save_video
from media import A, V, encode, ffmpeg, load, needs_ffmpeg, painted, pixels, probe, rotate, samples, save, times
from yose.host.media.filled_video import FilledVideo

pytestmark = needs_ffmpeg
SOUND = "-f lavfi -i anoisesrc=d=0.5:r=44100:seed=1:a=0.3"


@pytest.fixture
def no_floats(monkeypatch):
    """Loading a whole clip fails the test."""
    for kind in (FilledVideo, InputImpl.VideoFromFile):
        monkeypatch.setattr(kind, "get_components", lambda self: pytest.fail("the whole clip was loaded"))


def with_sound(images, arguments, path):
    return encode(images, f"{SOUND} {arguments}", path)


@pytest.mark.parametrize(
    ("format", "codec", "written", "sound"),
    [
        ("mov", "prores", "prores", "pcm_s16le"),
        ("mkv", "prores", "prores", "pcm_s16le"),
        ("mkv", "auto", "h264", "pcm_s16le"),
        ("mp4", "av1", "av1", "flac"),
        ("webm", "av1", "av1", "opus"),
        ("webm", "auto", "av1", "opus"),
    ],
)
def test_save_video_writes_what_is_chosen(format, codec, written, sound, mini, tmp_path):
    video = remove(mini, with_sound(IMAGES, "-c:v ffv1 -pix_fmt yuv420p -c:a pcm_s16le", tmp_path / "a.mkv"))[0]
    result = save_video(video, tmp_path, f"b.{format}", format=format, codec=codec, metadata={"prompt": {}}, crf=None)
    about = probe(result)
    assert (about["video"][0]["codec_name"], about["audio"][0]["codec_name"]) == (written, sound)
    assert {name.lower(): value for name, value in about["format"]["tags"].items()}["prompt"] == "{}"
    assert len(samples(result)) / int(about["audio"][0]["sample_rate"]) == pytest.approx(0.5, abs=0.03)
    assert_clean(result)


@pytest.mark.parametrize("stored", ["yuv420p", "yuv422p10le"])
def test_a_crf_of_0_is_the_sources_own_samples_so_there_was_no_loss_before_it(stored, mini, tmp_path):
    grainy = (IMAGES + 0.1 * torch.rand(IMAGES.shape)).clamp(0, 1)
    source = encode(grainy, f"-c:v ffv1 -pix_fmt {stored}", tmp_path / "a.mkv")
    video = remove(mini, source)[0]
    exact, small = (save_video(video, tmp_path, f"{crf}.mp4", codec="h264", crf=crf) for crf in (0.0, 40.0))
    assert torch.equal(pixels(exact)[:, 64:], pixels(source)[:, 64:])
    assert small.stat().st_size < exact.stat().st_size / 10


def test_prores_from_save_video_keeps_the_alpha(mini, tmp_path):
    alpha = torch.linspace(0, 1, 160).view(-1, 1).expand(12, 96, -1, 1)
    video = remove(mini, encode(torch.cat([IMAGES, alpha], -1), "-c:v png -pix_fmt rgba", tmp_path / "a.mov"))[0]
    result = pixels(save_video(video, tmp_path, "b.mov", format="mov", codec="prores"), "rgba64le")
    assert (result[..., 3:] - alpha).abs().max() < 0.01
    assert_clean(result[..., :3])


def test_depth_subsampling_and_colour_space_are_as_asked_and_a_buffer_takes_the_file(tmp_path):
    video, buffer = FilledVideo(painted(load(ffmpeg(V, tmp_path / "a.mp4")))), io.BytesIO()
    video.save_to(buffer, "mkv", "h264", bit_depth=10, color_space="HDR", preset="ultrafast", chroma_subsampling="422")
    (tmp_path / "b.mkv").write_bytes(buffer.getvalue())
    stream = probe(tmp_path / "b.mkv")["video"][0]
    assert (stream["pix_fmt"], stream["color_transfer"]) == ("yuv422p10le", "arib-std-b67")


@pytest.mark.parametrize("degrees", [0, 90])
def test_a_result_is_cropped_and_trimmed_without_loading_or_loss(degrees, mini, no_floats, tmp_path):
    stored = IMAGES.rot90(-degrees // 90, (1, 2)).contiguous()
    source = rotate(with_sound(stored, "-c:v png -c:a pcm_s16le", tmp_path / "a.mov"), degrees)
    video, fill = remove(mini, source).args
    part = video.as_cropped(11, 4, 101, 60).as_trimmed(0.125, 0.25).as_cropped(2, 2, 500, 500)
    expected = pixels(save(fill)[0])[3:9, 6:64, 12:110]
    assert (part.get_dimensions(), part.get_frame_count(), part.get_duration()) == ((98, 58), 6, 0.25)
    assert video.as_cropped(0, 0, 0, 0) is video is video.as_cropped(0, 0, 160, 96)
    assert video.as_trimmed(0.25, 1, strict_duration=True) is None
    assert video.as_trimmed(-0.25, 0).get_frame_count() == 6
    assert (pixels(saved := save_video(part, tmp_path)) - expected).abs().mean() < 0.01
    assert len(samples(saved)) == pytest.approx(11025, abs=2100)
    chunks = list(part.decode_chunked(4))
    assert [chunk.start_frame for chunk in chunks] == [0, 4]
    assert (torch.cat([chunk.images for chunk in chunks]) - expected).abs().max() < 1e-4
    assert np.array_equal(part.get_audio()["waveform"][0, 0], samples(source)[5512:16537])
    master = save(remove(mini, part, mask=torch.zeros(58, 98))[1])[0]
    assert probe(master)["video"][0]["codec_name"] == "png"
    assert torch.equal(pixels(master), expected)


def test_a_long_result_is_cropped_in_flat_memory(no_floats, tmp_path):
    video = FilledVideo(painted(load(ffmpeg(V.replace("0.5", "40"), tmp_path / "a.mp4"))))
    tracemalloc.start()
    result = save_video(video.as_cropped(16, 16, 96, 64), tmp_path, preset="ultrafast")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(times(result)) == 960
    assert peak < 960 * 96 * 64


@pytest.fixture
def concatenate(monkeypatch):
    """The host's own kind of VIDEO, or for hosts from before Concatenate Video, one with the same public fields."""

    class VideoFromList(Input.Video):
        get_components = save_to = as_trimmed = None

        def __init__(self, videos, complete_audio=None):
            self.videos, self.complete_audio = videos, complete_audio

    monkeypatch.setattr(InputImpl, "VideoFromList", getattr(InputImpl, "VideoFromList", VideoFromList), raising=False)
    return InputImpl.VideoFromList


def test_concatenated_files_are_streamed_and_keep_their_samples(concatenate, mini, no_floats, tmp_path):
    paths = [
        with_sound(half, "-c:v ffv1 -pix_fmt yuv420p -c:a pcm_s16le", tmp_path / f"{n}.mkv")
        for n, half in enumerate(IMAGES.chunk(2))
    ]
    output = remove(mini, concatenate([load(path) for path in paths]))
    master = save(output[1])[0]
    assert_clean(master)
    assert_clean(save_video(output[0], tmp_path))
    assert torch.equal(pixels(master)[:, 64:], torch.cat([pixels(path) for path in paths])[:, 64:])
    assert np.array_equal(samples(master), np.concatenate([samples(path)[:11025] for path in paths]))


def test_concatenated_files_may_differ_in_all_but_size(concatenate, mini, no_floats, tmp_path):
    first = encode(IMAGES[:4], "-c:v libx264 -crf 8 -pix_fmt yuvj420p", tmp_path / "a.mp4", rate=25)
    hd = "-vf scale=out_color_matrix=bt709,format=yuv422p10le,setparams=colorspace=bt709"
    second = encode(IMAGES[2:], f"{A} {hd} -c:v prores_ks -c:a pcm_s16le", tmp_path / "b.mov", rate=50)
    master = save(remove(mini, concatenate([load(first), load(second).as_trimmed(0.04, 0)]))[1])[0]
    assert (pixels(master) - CLEAN).abs().mean((1, 2, 3)).max() < 0.015
    assert np.allclose(np.diff(times(master)), [0.04] * 4 + [0.02] * 7, atol=1e-3)
    assert not samples(master)[:7680].any() and samples(master)[7680:].std() > 0.05
    sound = {"waveform": torch.full((1, 2, 48000), 0.25), "sample_rate": 48000}
    dubbed = remove(mini, concatenate([load(first), load(first)], sound), mask=MASK[:8])[0].get_audio()
    assert dubbed["waveform"].shape == (1, 2, 15360) and dubbed["waveform"].eq(0.25).all()
    with pytest.raises(ValueError, match="a.mp4 is 160x96 and c.mp4 is 80x96"):
        remove(mini, concatenate([load(first), load(encode(IMAGES[:, :, :80], "", tmp_path / "c.mp4"))]), mask=LOGO)
