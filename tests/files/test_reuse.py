"""No finished work is lost, and no file is left behind."""

import errno
import gc
import os
import shutil
from pathlib import Path

import comfy.model_management as management
import comfy.utils
import pytest
import torch
from comfy_api.latest import InputImpl, ui

from devtools.clips import write_clip
from devtools.evaluate import load_miniature
from devtools.pack import run_node
from miniature.scenes import scene, with_object
from support import square
from yose.host.folders import temp_folder
from yose.host.patch.patcher import patch_model
from yose.host.pipeline import generating, reuse
from yose.video import fill

SHAPE = (385, 32, 48)  # five windows
MASK = square(1, *SHAPE[1:], 8, 12, 8)


@pytest.fixture
def inputs(mini, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", with_object(scene(1, *SHAPE, pan=0.1), MASK > 0))
    return {**mini, "video": InputImpl.VideoFromFile(str(clip)), "mask": MASK, "steps": 1, "reveal": False}


class Passes:
    """Counts the windows that reach the model, and fails the one with a given number."""

    def __init__(self, monkeypatch):
        self.count, self.fails, sample = 0, {}, generating.sample

        def counted(*args):
            self.count += 1
            if error := self.fails.pop(self.count, None):
                raise error
            return sample(*args)

        monkeypatch.setattr(generating, "sample", counted)

    def stop(self, inputs, window, error=management.InterruptProcessingException, node="YOSERemoveVideo"):
        self.count, self.fails = 0, {window: error}
        with pytest.raises(error):
            run_node(node, **inputs)
        self.count = 0
        gc.collect()


@pytest.fixture
def passes(monkeypatch):
    return Passes(monkeypatch)


def files():
    gc.collect()
    return sorted(path.suffix for path in temp_folder().rglob("*") if path.is_file())


@pytest.mark.parametrize("error", [management.InterruptProcessingException, ZeroDivisionError])
def test_a_rerun_does_only_what_is_left_and_gives_the_same_pixels(error, inputs, passes):
    expected = run_node("YOSERemoveVideo", **inputs)[0].get_components().images
    assert (passes.count, files()) == (5, [])
    passes.stop(inputs, 5, error)
    output = run_node("YOSERemoveVideo", **inputs)
    assert passes.count == 1
    assert "Reused 4 finished windows" in output.ui["text"][0]
    assert torch.equal(output[0].get_components().images, expected)


def test_frames_in_memory_are_resumed_too(mini, passes):
    inputs = {**mini, "images": scene(1, 100, 32, 48), "mask": MASK, "steps": 1, "reveal": False}
    passes.stop(inputs, 2, node="YOSERemove")
    run_node("YOSERemove", **inputs | {"images": inputs["images"].clone()})
    assert (passes.count, files()) == (1, [])
    passes.stop(inputs, 2, node="YOSERemove")
    inputs["images"][0, 0, 0] += 0.01
    run_node("YOSERemove", **inputs)
    assert passes.count == 2


def test_any_changed_input_reuses_nothing(inputs, passes, tmp_path):
    model, vae, diffsim = load_miniature()
    lora = inputs["model"].clone()
    lora.add_patches({"diffusion_model.blocks.0.self_attn.k.weight": (torch.ones(256, 256) / 100,)})
    path, later = inputs["video"].get_stream_source(), MASK.repeat(SHAPE[0], 1, 1)
    later[-1] = MASK.roll(1, 2)
    changes = [
        {"model": patch_model(model, diffsim)},
        {"model": lora},
        {"vae": vae},
        {"decode_vae": vae},
        {"mask": later},
    ]
    changes += [
        {"seed": 1},
        {"steps": 2},
        {"grow": 5},
        {"grain": 0.5},
        {"frames": "-380"},
        {"sigmas": torch.tensor([1.0, 0])},
    ]
    changes += [{"protect": MASK.roll(7, 2)}, {"video": InputImpl.VideoFromFile(path, duration=15)}]
    kept = run_node("YOSERemoveVideo", **inputs)
    for change in changes:
        passes.stop(inputs | change, 1)  # which fails unless the first window is begun again
    assert "Reused 5" in run_node("YOSERemoveVideo", **inputs).ui["text"][0]
    os.utime(path, ns=(1, 1))
    passes.stop(inputs, 1)
    del kept


def test_a_full_disk_is_named_and_costs_one_window(inputs, passes, monkeypatch):
    compress, calls = fill.zlib.compress, []

    def failing(data, level):
        if passes.count == 3 and not calls:
            calls.append(1)
            raise OSError(errno.ENOSPC, "No space left on device")
        return compress(data, level)

    monkeypatch.setattr(fill.zlib, "compress", failing)
    with pytest.raises(OSError, match="temp folder is full.*finished windows are kept"):
        run_node("YOSERemoveVideo", **inputs)
    assert files() == [".fill"] * 2
    assert "Reused 2" in run_node("YOSERemoveVideo", **inputs).ui["text"][0]


def test_too_little_disk_is_refused_before_the_model(inputs, passes, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=1000))
    with pytest.raises(OSError, match="the fill needs"):
        run_node("YOSERemoveVideo", **inputs)
    assert passes.count == 0


def test_files_last_exactly_as_long_as_something_refers_to_them(inputs, passes, tmp_path):
    inputs |= {"frames": "0-9"}
    video, kept = run_node("YOSERemoveVideo", **inputs)
    assert (video.get_dimensions(), video.get_frame_count(), video.get_frame_rate()) == ((48, 32), 385, 24)
    assert files() == [".fill"]  # an unused VIDEO costs no encode
    trimmed = video.as_trimmed(0, 1)
    del video, kept
    assert files() == [".fill"]
    assert Path(trimmed.get_stream_source()).exists()
    assert len(trimmed.get_components().images) == 24
    del trimmed
    assert files() == []
    for seed in range(7):
        passes.stop(inputs | {"frames": "0-3, 200-203", "seed": seed}, 2)
    assert files() == [".fill"] * reuse.UNFINISHED_JOBS


def test_a_preview_that_cannot_be_written_costs_no_result(inputs, monkeypatch):
    def failing(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ui.ImageSaveHelper, "save_images", failing)
    output = run_node("YOSERemoveVideo", **inputs, frames="0-9")
    assert output[1].changes(5)
    assert "images" not in output.ui


def test_reading_shows_progress_and_can_be_cancelled(inputs, passes, monkeypatch):
    shown = []

    def hook(value, total, preview, **ids):
        shown.append(value)
        management.interrupt_current_processing(value > 12)

    monkeypatch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", hook)
    monkeypatch.setattr(comfy.utils, "PROGRESS_THROTTLE_MIN_INTERVAL", 0)
    with pytest.raises(management.InterruptProcessingException):
        run_node("YOSERemoveVideo", **inputs)
    assert passes.count == 0
    assert 12 < shown[-1] < 20
