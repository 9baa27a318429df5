"""Ordinary movies with something unusual in them, through the default settings to both savers' files."""

import re
import struct

import av
import numpy as np
import pytest
import torch
from comfy_api.latest import InputImpl, Types
from PIL import Image

from cases import CLEAN, IMAGES, LOGO, MASK, SHAPE, assert_clean, both_files, remove, save_video
from devtools.pack import run_node
from media import (
    A,
    V,
    encode,
    ffmpeg,
    load,
    needs_ffmpeg,
    packet_hashes,
    pixels,
    probe,
    samples,
    save,
    set_matrix,
    times,
)
from support import patterned, square

pytestmark = needs_ffmpeg
OPEN_GOP = "-c:v libx264 -x264-params open-gop=1:keyint=24"
X265 = "-c:v libx265 -x265-params log-level=none:keyint=24"


def assert_same_but_for_the_logo(result, expected, changed):
    difference = (pixels(result) - expected).abs()
    assert difference[:, :, 100:].mean((1, 2, 3)).max() < 0.03
    assert difference[1:].mean() < (pixels(result)[1:] - expected[:-1]).abs().mean()  # and not the frame before
    assert difference[changed, 40:50, 60:70].mean() > 0.005


@pytest.mark.parametrize("codec", [OPEN_GOP, "-c:v libx264 -x264-params intra-refresh=1:keyint=24", X265])
def test_late_frames_of_a_stream_with_open_gops(codec, mini, tmp_path):
    source = ffmpeg(f"{V.replace('0.5', '20')} {codec}", tmp_path / "a.mp4")
    for result in both_files(remove(mini, source, mask=LOGO, frames="400-403"), tmp_path):
        assert_same_but_for_the_logo(result, pixels(source), slice(400, 404))


@pytest.mark.parametrize("how", ["sliced", "cut.mp4", "cut.mkv"])
def test_a_part_of_a_stream_with_open_gops(how, mini, tmp_path):
    whole = ffmpeg(f"{V.replace('0.5', '4')} {OPEN_GOP}", tmp_path / "a.mp4")
    if how == "sliced":
        video, expected = load(whole).as_trimmed(1, 1), pixels(whole)[24:48]
    else:
        video = ffmpeg(f"-ss 1 -t 1 -i {whole} -c copy", tmp_path / how)
        expected = pixels(video)
    for result in both_files(remove(mini, video, mask=LOGO, frames="4-7"), tmp_path):
        assert_same_but_for_the_logo(result, expected, slice(4, 8))


@pytest.mark.parametrize("name", ["joined.mp4", "joined.mkv"])
def test_two_cuts_that_were_joined_without_encoding(name, mini, tmp_path):
    whole = ffmpeg(f"{V.replace('0.5', '6')} {X265}", tmp_path / "a.mp4")
    cuts = [ffmpeg(f"-ss {start} -t 1 -i {whole} -c copy", tmp_path / f"{start}.mp4") for start in (1, 3)]
    (tmp_path / "list.txt").write_text("".join(f"file {cut.name}\n" for cut in cuts))
    source = ffmpeg(f"-f concat -i {tmp_path / 'list.txt'} -c copy", tmp_path / name)
    # Old FFmpegs also show the few frames at the join that depend on one which was cut away, as a smear.
    expected = torch.cat([pixels(cut) for cut in cuts])
    for result in both_files(remove(mini, source, mask=LOGO, frames="30-33"), tmp_path):
        assert_same_but_for_the_logo(result, expected, slice(30, 34))


def test_the_movie_is_taken_and_not_its_cover(mini, tmp_path):
    Image.new("RGB", (64, 64), "red").save(tmp_path / "cover.png")
    movie = encode(IMAGES, "-c:v libx264 -crf 8", tmp_path / "movie.mp4")
    data = ffmpeg(
        f"-i {movie} -i {tmp_path / 'cover.png'} -map 0 -map 1 -c copy -disposition:v:1 attached_pic",
        tmp_path / "c.mp4",
    ).read_bytes()
    track, cover = data.index(b"trak") - 4, data.rindex(b"udta") - 4  # the cover's box is the file's last
    (source := tmp_path / "first.mp4").write_bytes(data[:track] + data[cover:] + data[track:cover])
    assert probe(source)["streams"][0]["disposition"]["attached_pic"]
    output = remove(mini, source)
    for result in (*both_files(output, tmp_path), output[0].get_components().images):
        assert_clean(result)


MIRRORS = {  # the corner of the track's matrix, and how the frames are stored so that they are shown upright
    "left to right": ((-1, 0, 0, 1), lambda frames: frames.flip(2)),
    "top to bottom": ((1, 0, 0, -1), lambda frames: frames.flip(1)),
    "transposed": ((0, 1, 1, 0), lambda frames: frames.transpose(1, 2)),
    "transposed the other way": ((0, -1, -1, 0), lambda frames: frames.transpose(1, 2).flip(1, 2)),
}


@pytest.mark.parametrize("codec", ["libx264 -crf 8 -pix_fmt yuv420p", "prores_ks -pix_fmt yuv422p10le"])
@pytest.mark.parametrize("mirror", MIRRORS)
def test_a_mirrored_clip_is_filled_where_the_user_sees_the_object(mirror, codec, mini, tmp_path):
    matrix, stored = MIRRORS[mirror]
    source = set_matrix(encode(stored(IMAGES).contiguous(), f"-c:v {codec}", tmp_path / "a.mov"), *matrix)
    assert (pixels(source) - IMAGES).abs().mean() < 0.02
    output = remove(mini, source)
    first = save(output[1], "PNG sequence")[0]
    for result in (*both_files(output, tmp_path), save(output[1], "FFV1")[0], output[0].get_components().images):
        assert_clean(result)
    assert_clean(first, slice(1))
    assert Image.open(first).getexif().get(274, 1) == 1


def held_gif(path):
    frames = [Image.fromarray((255 * image).byte().numpy()) for image in IMAGES[:5]]
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=[100] * 4 + [3000], lossless=True)
    return path


@pytest.mark.parametrize("kind", ["gif", "mp4"])
def test_a_last_frame_that_is_held_keeps_its_length(kind, mini, tmp_path):
    source = held_gif(tmp_path / "a.gif")
    if kind == "mp4":
        with av.open(str(source)) as gif, av.open(str(source := tmp_path / "a.mp4"), "w") as mp4:
            stream = mp4.add_stream("libx264", 10, {"bf": "0"}, width=160, height=96)
            frames = [av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24")) for frame in gif.decode()]
            packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
            packets[-1].duration = 30
            mp4.mux(packets)
    assert float(probe(source)["format"]["duration"]) == pytest.approx(3.4)
    output = remove(mini, source, mask=MASK[:5])
    assert output[0].get_duration() == pytest.approx(3.4)
    for result in (*both_files(output, tmp_path), save(output[1], "ProRes")[0], save(output[1], "FFV1")[0]):
        assert float(probe(result)["format"]["duration"]) == pytest.approx(3.4, abs=0.01)
        assert np.allclose(times(result), np.arange(5) / 10)


def test_animated_webp_runs_or_is_refused_for_the_true_reason(mini, tmp_path):
    source = held_gif(tmp_path / "a.webp")
    if "webp_anim" not in av.formats_available:
        with pytest.raises(ValueError, match="a.webp is an animated WebP, which needs PyAV 19"):
            remove(mini, source, mask=MASK[:5])
        return
    output = remove(mini, source, mask=MASK[:5])
    assert output[0].get_frame_rate() < 11
    for result in both_files(output, tmp_path):
        assert_clean(result, slice(5), 0.04)
        assert float(probe(result)["format"]["duration"]) == pytest.approx(3.4, abs=0.01)


@pytest.mark.parametrize("early", [False, True])
@pytest.mark.parametrize("mask", [LOGO, 0 * LOGO], ids=["a logo", "an empty mask"])
def test_save_video_tags_hevc_for_apples_players_and_keeps_the_workflow(mask, early, mini, tmp_path):
    source = ffmpeg(
        f"{V.replace('0.5', '4') if early else V} {A} {X265} -pix_fmt yuv420p10le -tag:v hvc1 -timecode 01:00:00:00",
        tmp_path / "a.mp4",
    )
    prompt = {"2": {"class_type": "SaveVideo", "inputs": {"video": ["1", 0], "format": "auto", "codec": "auto"}}}
    video, fill = run_node("YOSERemoveVideo", prompt, **mini, video=load(source), mask=mask, steps=1).args
    assert len(fill.written) == (early and bool(mask.any()))
    about = probe(result := save_video(video, tmp_path, metadata={"workflow": {"nodes": []}}))
    assert (about["video"][0]["codec_tag_string"], about["video"][0]["pix_fmt"]) == ("hvc1", "yuv420p10le")
    assert about["format"]["tags"]["workflow"] == '{"nodes": []}'
    assert (about["format"]["tags"] | about["video"][0]["tags"])["timecode"] == "01:00:00:00"
    assert np.array_equal(samples(result), samples(source))
    assert len(times(result)) == len(times(source))
    assert result.read_bytes().index(b"moov") < result.read_bytes().index(b"mdat")


def test_a_reels_name_is_kept(mini, tmp_path):
    source = encode(IMAGES, "-c:v prores_ks -timecode 01:00:00:00 -metadata:s:v reel_name=A001", tmp_path / "a.mov")
    fill = remove(mini, source)[1]
    for format in ("like the source", "ProRes", "FFV1"):
        assert re.search("reel_name': 'A001", str(probe(save(fill, format)[0])), re.IGNORECASE)
    assert "the reel name" in save(fill, "PNG sequence")[1]


def test_a_clean_aperture_is_kept_or_named(mini, tmp_path):
    source = encode(IMAGES, "-c:v prores_ks -pix_fmt yuv422p10le -vf setsar=1", tmp_path / "a.mov")
    data = bytearray(source.read_bytes())
    place, box = data.rindex(b"pasp") - 4, struct.pack(">I4s8i", 40, b"clap", 144, 1, 80, 1, 0, 1, 0, 1)
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", data[data.rindex(b"stsd") + 16 :][:4]):
        start = data.rindex(parent, 0, place) - 4
        struct.pack_into(">I", data, start, struct.unpack_from(">I", data, start)[0] + len(box))
    source.write_bytes(data[:place] + box + data[place:])
    fill = remove(mini, source, frames="4-6")[1]
    master, text = save(fill)
    kept = box[:24] in master.read_bytes()
    assert kept != ("Not carried over: the clean aperture (crop)" in text)
    assert kept or int(av.__version__.split(".")[0]) < 18
    assert len(set(packet_hashes(master)) - set(packet_hashes(source))) == 3
    assert "Not carried over: the clean aperture (crop)" in save(fill, "ProRes")[1]


def test_tags_that_are_not_utf_8_come_out_as_text(mini, tmp_path):
    (tmp_path / "c.txt").write_bytes(b";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=4\ntitle=caf\xe9\n")
    source = ffmpeg(f"{V} -i {tmp_path / 'c.txt'} -metadata title=\udca9Studio", tmp_path / "a.mkv")
    for result in both_files(remove(mini, source, mask=LOGO), tmp_path):
        about = probe(result)
        assert (about["format"]["tags"]["title"], about["chapters"][0]["tags"]["title"]) == (
            "\ufffdStudio",
            "caf\ufffd",
        )


def test_a_clip_from_create_video_keeps_its_sound_through_frames_to_video(tmp_path):
    sound = {"waveform": torch.sin(torch.arange(24000) / 20).expand(1, 2, -1) / 2, "sample_rate": 48000}
    clip = InputImpl.VideoFromComponents(Types.VideoComponents(images=IMAGES, frame_rate=24, audio=sound))
    video = run_node("YOSEFramesToVideo", video=clip, images=CLEAN, matte=MASK)[0]
    assert torch.equal(video.get_components().audio["waveform"], sound["waveform"])
    assert_clean(result := save_video(video, tmp_path))
    assert len(samples(result)) == 24000
    assert [probe(result)["video"][0][key] for key in ("codec_name", "pix_fmt")] == ["h264", "yuv420p"]


@pytest.mark.parametrize("every", [2, 3, 4, 6])
def test_a_pan_that_moves_only_now_and_then_is_one_shot(every, mini, tmp_path):
    wide = patterned(1, 96, 400)[0]
    pan = torch.stack([wide[:, 3 * (frame // every) :][:, :160] for frame in range(8 * every)])
    assert "in 1 shot" in remove(mini, encode(pan, "", tmp_path / "a.mp4"), mask=LOGO, steps=1).ui["text"][0]
    pan[4 * every + 1 :] = 0.4 * pan[4 * every + 1 :].flip(1)
    assert "in 2 shots" in remove(mini, encode(pan, "", tmp_path / "b.mp4"), mask=LOGO, steps=1).ui["text"][0]


def test_a_steady_mask_on_a_few_frames_is_no_glitch(mini, tmp_path):
    source, large = encode(patterned(20, *SHAPE[1:]), "", tmp_path / "a.mp4"), square(1, 96, 160, 10, 30, 72)
    assert "jumps" not in remove(mini, source, mask=large, frames="7-10", steps=1).ui["text"][0]
