"""Reading and writing beside the model."""

import gc
import threading
import time

import av
import comfy.model_management as management
import pytest
from comfy_api.latest import InputImpl

from devtools.clips import write_clip
from devtools.pack import run_node
from miniature.scenes import scene, with_object
from support import square
from yose.delivery.content import Content
from yose.host.pipeline import generating
from yose.video import ahead
from yose.video.fill import Fill

SHAPE = (100, 32, 48)  # two windows
MASK = square(1, *SHAPE[1:], 8, 12, 8)


@pytest.fixture
def inputs(mini, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", with_object(scene(1, *SHAPE, pan=0.1), MASK > 0))
    return {**mini, "video": InputImpl.VideoFromFile(str(clip)), "mask": MASK, "steps": 1, "reveal": False}


def saving(**settings):
    return {"2": {"class_type": "YOSESave", "inputs": {"fill": ["1", 1], **settings}}}


def leftovers(folders):
    gc.collect()
    return [*folders.rglob("*.part"), *(thread for thread in threading.enumerate() if thread.name.startswith("YOSE"))]


def decoded(folders, output):
    files = [folders / "output" / file["subfolder"] / file["filename"] for file in output.ui["files"]]
    return [
        frame.to_ndarray(format="rgb24").tobytes() for file in files for frame in av.open(str(file)).decode(video=0)
    ]


@pytest.mark.parametrize(
    "settings",
    [("clip", "like the source"), ("clip", "FFV1"), ("fill layer", "PNG sequence"), ("matte", "H.264")],
    ids=" as ".join,
)
def test_a_file_that_was_begun_early_is_the_same_file(settings, inputs, host_folders, monkeypatch):
    settings = {"content": settings[0], "format": settings[1], "filename_prefix": "early/x"}
    fill = run_node("YOSERemoveVideo", saving(**settings), **inputs)[1]
    assert len(fill.written) == 1
    with monkeypatch.context() as patch:
        patch.setattr("yose.host.media.save.deliver", lambda *a: pytest.fail("it was written again"))
        early = run_node("YOSESave", fill=fill, **settings)
    late = run_node("YOSESave", fill=fill, **settings)
    assert decoded(host_folders, early) == decoded(host_folders, late)
    assert all(file["filename"].startswith("x_") for file in early.ui["files"])
    assert early.ui["text"][0].split("Saved")[0] == late.ui["text"][0].split("Saved")[0]
    assert not leftovers(host_folders)


def test_finished_frames_are_written_while_the_next_window_runs_and_no_others(inputs, tmp_path, monkeypatch):
    painted, paint, sample, seen = [], Fill.paint_frame, generating.sample, []

    def slow(*arguments):
        deadline = time.monotonic() + 20
        while seen and max(painted) < 80 and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.1)
        seen.append(max(painted))
        return sample(*arguments)

    monkeypatch.setattr(Fill, "paint_frame", lambda self, n, frame: (paint(self, n, frame), painted.append(n))[0])
    monkeypatch.setattr(generating, "sample", slow)
    video = run_node("YOSERemoveVideo", {"2": {"class_type": "SaveVideo", "inputs": {"video": ["1", 0]}}}, **inputs)[0]
    assert seen[1] == 80
    video.save_to(str(tmp_path / "out.mp4"))
    assert painted.count(99) == 1


def test_a_cancel_stops_the_threads_and_leaves_no_file(inputs, host_folders, monkeypatch):
    sample, calls = generating.sample, []

    def cancelled(*arguments):
        calls.append(1)
        management.interrupt_current_processing(len(calls) == 2)
        return sample(*arguments)

    monkeypatch.setattr(generating, "sample", cancelled)
    with pytest.raises(management.InterruptProcessingException):
        run_node("YOSERemoveVideo", saving(content="clip", format="FFV1"), **inputs)
    assert not leftovers(host_folders)


def test_a_writer_that_fails_costs_nothing_but_time(inputs, host_folders, monkeypatch):
    frames = Content.frames
    monkeypatch.setattr(
        Content, "frames", lambda *a: 1 / 0 if "YOSE" in threading.current_thread().name else frames(*a)
    )
    fill = run_node("YOSERemoveVideo", saving(content="clip", format="FFV1"), **inputs)[1]
    assert len(decoded(host_folders, run_node("YOSESave", fill=fill, content="clip", format="FFV1"))) == SHAPE[0]


def test_the_reader_is_bounded_and_passes_on_errors(host_folders):
    made = []

    def frames(count):
        for number in range(count):
            made.append(number)
            yield av.VideoFrame(16, 16, "gray")
        raise ValueError("damaged")

    next(reader := ahead.ahead(frames(1000)))
    time.sleep(0.2)
    reader.close()
    assert 1 < len(made) <= ahead.FRAMES + 3
    with pytest.raises(ValueError, match="damaged"):
        list(ahead.ahead(frames(3)))
    assert not leftovers(host_folders)
