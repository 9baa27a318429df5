"""Inputs that break other removers, through YOSE Remove Object on the miniature."""

import comfy.model_management
import pytest
import torch

from devtools.pack import run_node
from miniature.scenes import HELD_OUT_SEEDS, scene, with_object
from support import assert_only_matte_changed, square
from yose.host.patch.patcher import patch_model
from yose.host.pipeline import remove as whole_job


@pytest.fixture
def remove(mini):
    def run(images, mask, **inputs):
        result = run_node("YOSERemove", images=images, mask=mask, **{**mini, "steps": 2, **inputs})
        assert_only_matte_changed(images, *result.args)
        return (*result.args, result.ui["text"][0])

    return run


@pytest.fixture
def passes(monkeypatch):
    """The frames and masks that each pass of the model was given."""
    seen, encode = [], whole_job.encode
    monkeypatch.setattr(whole_job, "encode", lambda *a: seen.append((a[2].cpu().clone(), a[3])) or encode(*a))
    return seen


def wall(frames, height=48, width=64, colour=(0.3, 0.5, 0.7)):
    return torch.tensor(colour).expand(frames, height, width, 3).clone()


def on_wall(mask, **options):
    return with_object(wall(*mask.shape, **options), mask > 0)


def assert_removed(result, mask, tolerance=0.08):
    for frame, inside in zip(result, mask > 0, strict=True):
        assert not inside.any() or (frame[inside] - wall(1)[0, 0, 0]).abs().mean() < tolerance


@pytest.mark.parametrize(
    "shape",
    [(1, 48, 64), (2, 48, 64), (6, 48, 64), (80, 48, 64), (33, 432, 760), (9, 61, 75), (5, 96, 40), (3, 15, 13)],
)
def test_any_count_and_size(remove, shape):
    mask = square(*shape, 2, 2, min(10, shape[2] // 4), speed=0.5)
    images = on_wall(mask)
    images[:, -1, -1] = torch.linspace(0, 1, shape[0])[:, None]  # each frame is its own
    result, matte, _ = remove(images, mask, **({"grow": 0} if shape[1] < 16 else {}))
    assert matte[mask > 0].eq(1).all()
    assert_removed(result, mask, 0.15)


def test_a_mask_of_another_size_keeps_thin_parts(remove):
    large = torch.zeros(1, 480, 640)
    large[:, 100:300, 333] = 1
    assert remove(wall(2), large, grow=0)[1][:, 10:30, 33].eq(1).all()
    assert remove(wall(2), square(1, 24, 32, 5, 5, 1), grow=0, feather=0)[1].sum() == 2 * 4


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (torch.ones(10, 64, 64), "64x64.*64x48"),
        (torch.ones(7, 48, 64), "10 frames.*7"),
        (torch.ones(11, 48, 64), "10 frames.*11"),
        (0.3 * square(10, 48, 64, 4, 4, 9), "peaks at 0.30.*threshold"),
        (torch.zeros(1, 64, 64), "No mask was painted"),
        (torch.full((48, 64), torch.nan), "NaN"),
    ],
)
def test_a_bad_mask_gets_a_clear_error(remove, mask, message):
    with pytest.raises(ValueError, match=message):
        remove(wall(10), mask)


def test_one_mask_holds_for_every_frame(remove):
    mask = square(81, 48, 64, 10, 10, 8)
    results = [remove(on_wall(mask), form)[0] for form in (mask, mask[0], mask[:1])]
    assert torch.equal(results[0], results[1])
    assert torch.equal(results[0], results[2])


def test_compressed_soft_and_inverted_masks_equal_the_clean_one(remove):
    mask = square(5, 48, 64, 10, 10, 8)
    images = on_wall(mask)
    expected = remove(images, mask)[0]
    assert torch.equal(remove(images, mask.clamp(2 / 255, 250 / 255))[0], expected)
    assert torch.equal(remove(images, 0.3 * mask, threshold=0.2)[0], expected)
    assert torch.equal(remove(images, 1 - mask, invert=True)[0], expected)


@pytest.mark.parametrize("black", [0, 2 / 255])
def test_an_empty_mask_gives_the_input_back(remove, passes, black):
    images = torch.rand(5, 48, 64, 3)
    result, _, text = remove(images, torch.full((5, 48, 64), black))
    assert result is images
    assert "empty" in text
    assert not passes


def test_unmasked_frames_are_identical_and_unmasked_windows_free(remove, passes):
    mask = square(300, 48, 64, 10, 10, 8)
    mask[:30] = mask[60:] = 0
    images = on_wall(mask)
    result, _, _ = remove(images, mask)
    assert torch.equal(result[:30], images[:30])
    assert len(passes) == 1
    assert_removed(result, mask)


def test_a_large_mask_runs_with_a_notice_and_no_more_encodes_than_dense(remove, monkeypatch):
    from yose.host.pipeline import encode

    counts, original = [], encode.encode_alike
    monkeypatch.setattr(encode, "encode_alike", lambda *a: counts.append(len(a[1])) or original(*a))
    assert "inverted" in remove(wall(5), square(5, 48, 64, 0, 0, 45))[2]
    assert "inverted" in remove(wall(5), torch.ones(48, 64))[2]
    assert counts == [1, 1]


@pytest.mark.parametrize("corner", [(20, 30), (0, 0), (47, 63)])
def test_one_pixel_changes_only_its_spot(remove, corner):
    images = scene(1, 5, 48, 64)
    result, _, _ = remove(images, square(5, 48, 64, *corner, 1), grow=0)
    changed = (result != images).any(-1).any(0).nonzero()
    assert list(corner) in changed.tolist()
    assert (changed - torch.tensor(corner)).abs().max() <= 8


def test_alpha_and_out_of_range_values_are_kept(remove):
    mask = square(5, 48, 64, 4, 4, 6)
    images = torch.cat([on_wall(mask), torch.rand(5, 48, 64, 1)], -1)
    images[:, 40:, 50:, :3] = torch.tensor([7.5, -2.0, 1.0001])
    result, _, _ = remove(images, mask)
    assert torch.equal(result[..., 3], images[..., 3])
    assert torch.equal(result[..., :3], remove(images[..., :3], mask)[0])


def test_protected_pixels_never_change(remove):
    mask, protect = square(5, 48, 64, 10, 10, 16), square(5, 48, 64, 12, 18, 30, speed=1)
    for given in (protect, protect[:1]):
        _, matte, _ = remove(on_wall(mask), mask[:1], protect=given)
        assert not (matte * given).any()
        assert matte[(mask > 0) & (given == 0)].eq(1).all()


def test_a_long_wall_has_no_steps_or_drift(remove, passes):
    mask = square(200, 48, 64, 16, 24, 10)
    result, _, _ = remove(on_wall(mask), mask, steps=0)
    colour = result[:, 16:26, 24:34].mean((1, 2))
    assert len(passes) == 3
    assert colour.diff(dim=0)[[80, 156]].abs().max() < 2 / 255
    assert (colour[:81].mean(0) - colour[157:].mean(0)).abs().max() < 2 / 255
    for (images, masks), start in zip(passes[1:], (76, 120), strict=True):  # overlaps hold the earlier fill, unmasked
        known = int((~masks.pixel.flatten(1).any(1)).sum())
        assert known % 4 == 1
        assert torch.equal(images[:known], result[start : start + known])


def test_a_join_is_as_steady_as_the_rest_of_the_fill(remove):
    for index in range(3):
        mask = square(157, 64, 96, 22, 36, 16)
        result, matte, _ = remove(with_object(scene(HELD_OUT_SEEDS + index, 157, 64, 96), mask > 0), mask, steps=0)
        change = result[:, matte[0] == 1].diff(dim=0).abs().mean((1, 2))
        print(f"join {change[80]:.5f}, median {change.median():.5f}")
        assert change[80] <= 2 * change.median()


def test_a_pass_is_no_larger_for_a_long_clip(remove, passes):
    remove(wall(1000, 32, 32), square(1, 32, 32, 2, 2, 4), steps=1)
    assert {images.shape[1:] for images, _ in passes} == {(32, 32, 3)}
    assert max(len(images) for images, _ in passes) == 81
    assert sum(len(images) for images, _ in passes) < 1150


def test_small_objects_in_4k_run_at_full_resolution_in_regions(remove, passes):
    mask = square(1, 2160, 3840, 100, 100, 30) + square(1, 2160, 3840, 1900, 3500, 30)
    result, _, text = remove(on_wall(mask), mask)
    assert [images.shape[1:3] for images, _ in passes] == [(480, 832)] * 2
    assert "full resolution" in text
    assert_removed(result, mask)


def test_an_object_that_grows_to_fill_the_frame_keeps_one_scale(remove, passes):
    mask = torch.cat([square(1, 180, 320, 85 - 4 * t, 155 - 4 * t, 10 + 8 * t) for t in range(19)])
    result, matte, text = remove(on_wall(mask), mask, working_size=90)
    assert "scaled to" in text
    assert matte[mask > 0].eq(1).all()
    assert_removed(result, mask, 0.15)


def test_nothing_crosses_a_hard_cut(remove):
    mask = square(20, 48, 64, 16, 20, 10)
    first = on_wall(mask[:11])
    results = [remove(torch.cat([first, on_wall(mask[11:], colour=c)]), mask)[0] for c in ((0.9, 0.8, 0.1), (0, 0, 0))]
    assert torch.equal(results[0][:11], results[1][:11])
    assert torch.equal(results[0][11:], remove(on_wall(mask[11:], colour=(0.9, 0.8, 0.1)), mask[11:])[0])


def failing(model, failure):
    calls = []

    def wrapper(apply, args):
        calls.append(args["timestep"])
        return failure(apply(args["input"], args["timestep"], **args["c"]), len(calls))

    clone = model.clone()
    clone.set_model_unet_function_wrapper(wrapper)
    return clone, calls


@pytest.mark.parametrize("kind", ["patched", "dense"])
def test_nan_stops_at_its_step(remove, mini, kind):
    model, calls = failing(mini["model"] if kind == "patched" else mini["model"].parent, lambda x, n: x * torch.nan)
    with pytest.raises(RuntimeError, match="NaN.*step 1.*fp16"):
        remove(wall(5), square(5, 48, 64, 4, 4, 6), model=model, steps=6)
    assert len(calls) == 1


def test_running_out_of_memory_names_the_input(remove, mini):
    model, _ = failing(mini["model"], lambda x, n: x.new_empty(2**58))
    with pytest.raises(comfy.model_management.OOM_EXCEPTION, match="working_size"):
        remove(wall(5), square(5, 48, 64, 4, 4, 6), model=model)


def test_any_other_failure_is_an_error(remove, mini):
    with pytest.raises(ZeroDivisionError):
        remove(wall(5), square(5, 48, 64, 4, 4, 6), model=failing(mini["model"], lambda x, n: 1 / 0)[0])


@pytest.mark.parametrize("context", ["diffsim", "cached"])
def test_a_cancelled_run_leaves_nothing_behind(remove, mini, context):
    model = mini["model"] if context == "diffsim" else patch_model(mini["model"].parent, None)
    mask = square(5, 64, 128, 4, 4, 6)
    images, options = on_wall(mask), repr(model.model_options)
    source, expected = images.clone(), remove(images, mask, model=model, steps=6)[0]

    def cancel(x, count):
        comfy.model_management.interrupt_current_processing(count == 3)
        return x

    with pytest.raises(comfy.model_management.InterruptProcessingException):
        remove(images, mask, model=failing(model, cancel)[0], steps=6)
    assert torch.equal(images, source)
    assert repr(model.model_options) == options
    assert torch.equal(remove(images, mask, model=model, steps=6)[0], expected)


def test_nothing_is_float64(remove):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            seen.add(getattr(result, "dtype", None))
            return result

    seen, mask = set(), square(5, 48, 64, 4, 4, 6)
    with pytest.MonkeyPatch.context() as patch, Watch():
        # The host makes its RoPE table in float64, on the CPU for devices without it.
        patch.setattr("comfy.ldm.flux.layers.rope", lambda pos, dim, theta: torch.ones(*pos.shape, dim // 2, 2, 2))
        remove(on_wall(mask), mask, grain=1.0)
    assert torch.float32 in seen
    assert torch.float64 not in seen


def test_past_the_limits_is_refused_before_any_work(mini):
    for shape in ((1, 16, 8200), (250_001, 16, 16)):
        with pytest.raises(ValueError, match="limit"):
            run_node("YOSERemove", **mini, images=torch.zeros(1).expand(*shape, 3), mask=torch.ones(shape[1:]))
