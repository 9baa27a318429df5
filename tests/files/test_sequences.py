"""Folders of frames as cameras, scanners and renderers write them, through the default settings."""

import gc
import struct

import numpy as np
import OpenEXR
import pytest
import torch
from PIL import Image, ImageCms, ImageOps

from cases import CLEAN, IMAGES, MASK, SHAPE, assert_clean, both_files, input_folder, load_sequence, remove, save_video
from devtools.pack import run_node
from media import encode, ffmpeg, frame_facts, needs_ffmpeg, pixels, save

pytestmark = needs_ffmpeg
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
LIGHT, CLEAN_LIGHT = ((images**2.2).numpy() for images in (IMAGES, CLEAN))
ACES = (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767)


def pictures(extension, images=IMAGES, **options):
    folder = input_folder("frames")
    for number, image in enumerate(images):
        Image.fromarray((255 * image).round().byte().numpy()).save(folder / f"f{number:02}.{extension}", **options)
    return folder


def frames_of(folder):
    return torch.cat([pixels(path) for path in sorted(folder.iterdir())])


@pytest.mark.parametrize("extension", ["png", "tif", "jpg"])
def test_frames_with_a_colour_profile_run_and_keep_it(extension, mini, tmp_path):
    output = remove(mini, load_sequence(pictures(extension, icc_profile=PROFILE, dpi=(300, 300))))
    for_players, master = both_files(output, tmp_path)
    gc.collect()  # which is when a profile that was freed twice would kill the process
    assert_clean(for_players)
    assert_clean(frames_of(master.parent))
    assert {Image.open(path).info.get("icc_profile") for path in master.parent.iterdir()} == {PROFILE}
    assert extension == "tif" or Image.open(master).info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert "the ICC profile" in save(output[1], "ProRes")[1]


def test_a_movie_of_frames_with_a_colour_profile_runs_and_keeps_it(mini, tmp_path):
    source = ffmpeg(f"-r 24 -i {pictures('png', icc_profile=PROFILE)}/f%02d.png -c copy", tmp_path / "a.mov")
    for_players, master = both_files(remove(mini, source), tmp_path)
    gc.collect()
    assert_clean(for_players)
    assert_clean(master)
    assert all("ICC profile" in str(frame["side_data_list"]) for frame in frame_facts(master))


@pytest.mark.parametrize("options", [{"quality": 95}, {"quality": 90, "subsampling": 0, "progressive": True}])
def test_jpeg_frames_are_saved_like_the_source(options, mini):
    folder = pictures("jpg", **options)
    saved = save(remove(mini, load_sequence(folder), frames="1-")[1])[0].parent
    assert [path.name for path in sorted(saved.iterdir())] == [path.name for path in sorted(folder.iterdir())]
    assert (saved / "f00.jpg").read_bytes() == (folder / "f00.jpg").read_bytes()
    assert Image.open(saved / "f05.jpg").quantization == Image.open(folder / "f05.jpg").quantization
    assert_clean(frames_of(saved)[1:], slice(1, None))
    assert (frames_of(saved) - frames_of(folder))[:, 64:].abs().mean() < 0.5 / 255


@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_jpeg_frames_that_exif_turns_are_filled_upright_and_stored_as_they_were(orientation, mini):
    stored = {2: IMAGES.flip(2), 6: IMAGES.rot90(1, (1, 2)), 7: IMAGES.transpose(1, 2).flip(1, 2)}[orientation]
    (exif := Image.Exif())[274] = orientation
    master = save(remove(mini, load_sequence(pictures("jpg", stored, quality=95, exif=exif)))[1])[0]
    images = [Image.open(path) for path in sorted(master.parent.iterdir())]
    assert {image.getexif()[274] for image in images} == {orientation}
    assert_clean(torch.from_numpy(np.stack([ImageOps.exif_transpose(image) for image in images])) / 255)


def test_a_jpeg_that_is_cut_short_is_refused_and_a_poster_is_passed_over(mini):
    folder = pictures("jpg")
    (folder / "f04.jpg").write_bytes((folder / "f04.jpg").read_bytes()[:-900])
    with pytest.raises(ValueError, match="f04.jpg is damaged"):
        remove(mini, load_sequence(folder))
    Image.new("RGB", (8, 8)).save(pictures("png") / "poster.jpg")
    assert load_sequence(folder).get_frame_count() == SHAPE[0]


@pytest.mark.parametrize("stored", ["gbrp10le", "gbrp10be", "gbrp12be", "rgb48le", "rgb24"])
def test_dpx_frames_are_saved_like_the_source_with_their_headers(stored, mini):
    folder = input_folder("frames")
    encode(IMAGES, f"-pix_fmt {stored}", folder / "f%02d.dpx")
    for path in folder.iterdir():
        data = bytearray(path.read_bytes())
        struct.pack_into("12s", data, 260, b"A project")
        data[801] = 1  # printing density
        path.write_bytes(data)
    fill = remove(mini, load_sequence(folder))[1]
    saved, matte = save(fill)[0].parent, frames_of(save(fill, content="matte")[0].parent)[..., 0]
    assert {path.read_bytes()[:1664] for path in saved.iterdir()} == {(folder / "f01.dpx").read_bytes()[:1664]}
    assert_clean(frames_of(saved))
    assert torch.equal(frames_of(saved)[matte == 0], frames_of(folder)[matte == 0])


def window(left, top, width, height):
    return np.array([left, top], "i4"), np.array([left + width - 1, top + height - 1], "i4")


def exrs(name, planes, **header):
    """`planes` gives each channel's frames."""
    folder = input_folder(name)
    for number in range(SHAPE[0]):
        own = {channel: np.ascontiguousarray(frames[number]) for channel, frames in planes.items()}
        OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION} | header, own).write(str(folder / f"f{number:02}.exr"))
    return folder


def rgb(light=LIGHT, layer="", kind="f2"):
    return {layer + letter: light[..., index].astype(kind) for index, letter in enumerate("RGB")}


def read(path, part=0):
    file = OpenEXR.File(str(path), separate_channels=True)
    return file.header(part), {name: channel.pixels for name, channel in file.channels(part).items()}


def assert_exr_clean(planes, number, layer="", inner=np.s_[:, :]):
    light = np.stack([planes[layer + letter][inner] for letter in "RGB"], -1).astype("f4")
    before, after = (np.abs(x - CLEAN_LIGHT[number])[MASK[number] > 0].mean() for x in (LIGHT[number], light))
    assert after < 0.4 * before


def test_a_changed_exr_keeps_its_header_its_overscan_and_its_other_channels(mini):
    wider = np.pad(LIGHT, ((0, 0), (8, 8), (8, 8), (0, 0)), "reflect")
    others = {"Z": 100 * wider[..., 0], "id": (1e9 * wider[..., 1]).astype("u4")} | rgb(wider, "diffuse.")
    header = {"dataWindow": window(-8, -8, 176, 112), "displayWindow": window(0, 0, 160, 96), "owner": "A studio"}
    folder = exrs("frames", rgb(wider) | others, pixelAspectRatio=2.0, chromaticities=ACES, **header)
    fill = remove(mini, load_sequence(folder), frames="2")[1]
    first, text = save(fill)
    (old_header, old), (new_header, new) = read(folder / "f02.exr"), read(first.with_name("f02.exr"))
    assert str(new_header) == str(old_header)
    assert {name: plane.dtype for name, plane in new.items()} == {name: plane.dtype for name, plane in old.items()}
    matte_header, matte = read(save(fill, content="matte")[0].with_name("f02.exr"))
    untouched = np.pad(matte["Y"], 8) == 0
    assert all(np.array_equal(new[name], old[name]) for name in others)
    assert all(np.array_equal(new[name][untouched], old[name][untouched]) for name in "RGB")
    assert_exr_clean(new, 2, inner=np.s_[8:-8, 8:-8])
    assert (matte_header["pixelAspectRatio"], matte_header["chromaticities"]) == (2, old_header["chromaticities"])
    assert "Not carried" not in text
    assert "the channels Z diffuse.B" in save(fill, "ProRes")[1]


@pytest.mark.parametrize("data", [(8, 6, 160, 96), (0, 0, 180, 110), (20, 16, 100, 60)])
def test_an_exr_is_read_as_it_is_displayed(data, mini):
    left, top, width, height = data
    canvas = np.pad(LIGHT, ((0, 0), (6, 20), (8, 20), (0, 0)))
    planes = rgb(canvas[:, top : top + height, left : left + width], kind="f4")
    video = load_sequence(exrs("frames", planes, dataWindow=window(*data), displayWindow=window(8, 6, 160, 96)))
    shown = np.zeros_like(canvas)
    shown[:, top : top + height, left : left + width] = canvas[:, top : top + height, left : left + width]
    assert np.array_equal(video.get_components().images, shown[:, 6:102, 8:168])
    output = remove(mini, video)
    saved = input_folder("again")
    for path in save(output[1])[0].parent.iterdir():
        path.rename(saved / path.name)
    assert torch.equal(load_sequence(saved).get_components().images, output[0].get_components().images)


@pytest.mark.parametrize(
    ("layer", "others", "header"),
    [
        ("ViewLayer.Combined.", rgb(1 - LIGHT, "ViewLayer.DiffCol.") | {"ViewLayer.Depth.Z": LIGHT[..., 0]}, {}),
        ("", {"Z": 100 * LIGHT[..., 0]}, {"compression": OpenEXR.DWAA_COMPRESSION}),
        ("", {}, {"type": OpenEXR.tiledimage, "tiles": OpenEXR.TileDescription()}),
    ],
    ids=["layers", "DWAA with depth", "tiles"],
)
def test_a_renderers_exrs_run(layer, others, header, mini, tmp_path):
    folder = exrs("frames", rgb(layer=layer) | others, **header)
    for_players, master = both_files(remove(mini, load_sequence(folder)), tmp_path)
    old, new = read(folder / "f05.exr")[1], read(master.with_name("f05.exr"))[1]
    assert_clean(for_players)
    assert_exr_clean(new, 5, layer)
    assert all(np.array_equal(new[name][64:], old[name][64:]) for name in old)


def test_an_exr_of_several_parts_keeps_them(mini):
    folder = input_folder("frames")
    for number in range(SHAPE[0]):
        planes = {"depth": {"Z": LIGHT[..., 0]}, "rgba": rgb()}
        parts = [
            OpenEXR.Part({}, {channel: frames[number].copy() for channel, frames in own.items()}, name)
            for name, own in planes.items()
        ]
        OpenEXR.File(parts).write(str(folder / f"f{number:02}.exr"))
    master = save(remove(mini, load_sequence(folder))[1])[0].with_name("f05.exr")
    assert np.array_equal(read(master, 0)[1]["Z"], LIGHT[5, ..., 0])
    assert_exr_clean(read(master, 1)[1], 5)


@pytest.mark.parametrize("kept", [0.02, 0.6])
def test_an_exr_that_is_cut_short_is_refused(kept, mini):
    path = exrs("frames", rgb()) / "f03.exr"
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match="f03.exr is damaged"):
        remove(mini, load_sequence(path.parent))


MATTE = MASK.numpy()


@pytest.mark.parametrize(
    "planes",
    [
        {"0_person": MATTE},
        {"A": MATTE.astype("f2")},
        {"A": MATTE, "Z": LIGHT[..., 0]},
        {"id": 7 * MATTE.astype("u4")},
        {"R": MATTE, "G": MATTE, "B": MATTE, "A": 0 * MATTE},
        rgb() | {"A": MATTE},
    ],
    ids=lambda planes: " ".join(planes),
)
def test_a_matte_exr_is_the_mask(planes, mini, tmp_path):
    mask = load_sequence(exrs("matte", planes))
    assert torch.equal(run_node("YOSEMaskFromVideo", video=mask)[0] > 0.5, MASK > 0)
    assert_clean(save_video(remove(mini, encode(IMAGES, "", tmp_path / "a.mp4"), mask_video=mask)[0], tmp_path))


@pytest.mark.parametrize("picture", [{}, rgb()], ids=["alone", "beside a picture"])
def test_several_mattes_in_an_exr_are_listed(picture):
    mask = exrs("matte", picture | {"0_person": MATTE, "1_dog": MATTE[::-1]})
    with pytest.raises(ValueError, match="0_person, 1_dog"):
        run_node("YOSEMaskFromVideo", video=load_sequence(mask))


@pytest.mark.parametrize("label", [1, 200])
def test_sixteen_bit_labels_are_the_object(label, mini, tmp_path, host_folders):
    folder = input_folder("labels")
    for number, frame in enumerate(MATTE):
        Image.fromarray((label * frame).astype("u2")).save(folder / f"{number}.png")
    output = remove(mini, encode(IMAGES, "", tmp_path / "a.mp4"), mask_video=load_sequence(folder))
    assert_clean(save_video(output[0], tmp_path))
    assert torch.equal(run_node("YOSEPaintMask", image="labels/0.png")[0], MASK[:1])


def test_a_cut_out_with_nothing_in_it_is_an_empty_mask():
    folder = pictures("png", torch.cat([IMAGES, 0 * IMAGES[..., :1]], -1))
    assert not run_node("YOSEMaskFromVideo", video=load_sequence(folder))[0].any()
