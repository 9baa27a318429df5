"""SVOR: the golden run, its loader's refusals, and keeping what it erases."""

import shutil

import comfy.sd
import pytest
import torch
from comfy.ldm.wan.model import VaceWanModel
from comfy.ldm.wan.vae import WanVAE
from safetensors.torch import save_file

from benchmarks.results.effects import effects_of
from devtools.clips import write_clip
from devtools.pack import run_node
from devtools.seeded import seeded_prompt, seeded_vace
from golden import seeded_svor
from golden.seeded_weights import seeded
from miniature.scenes import scene, with_object
from support import WAN, assert_only_matte_changed, error, golden, patterned, square
from yose.host.patch import forward
from yose.host.patch.patcher import patch_model
from yose.host.progress import Progress
from yose.host.steps import effects
from yose.host.steps.encode import encode
from yose.host.steps.sampling import SamplerSettings, sample
from yose.masks.embedding import OPAQUE, embed

PROMPTS = {"positive": seeded_prompt(1, 8), "negative": seeded_prompt(2, 8)}
SHAPE = (13, 96, 208)
MASK = square(*SHAPE, 20, 20, 20, speed=2)
SHADOW = square(*SHAPE, 38, 26, 44, speed=2) > 0
CLEAN = 0.4 + 0.3 * patterned(*SHAPE)
IMAGES = with_object(CLEAN.where(~SHADOW[..., None], 0.5 * CLEAN), MASK > 0)


def write_loras(folders, name, *sizes):
    for stage in (1, 2):
        save_file(seeded_svor.lora(stage, *sizes), folders / "models" / "loras" / f"{name}{stage}.safetensors")
    return {"stage1": f"{name}1.safetensors", "stage2": f"{name}2.safetensors"}


@pytest.fixture(scope="module")
def loras(host_folders):
    return write_loras(host_folders, "small", 128, 256, 4, 2)


@pytest.fixture(scope="module")
def svor(vace, loras):
    return run_node("YOSEApplySVOR", model=vace, **loras)[0]


@pytest.fixture
def calls(monkeypatch):
    """For each forward of a patched model: its batch, how many tokens ran, and how many there are."""
    seen, original = [], forward.sparse_forward

    def spy(dit, x, shared, selection, source, controls):
        seen.append((len(x), source.running(selection), selection.total))
        return original(dit, x, shared, selection, source, controls)

    monkeypatch.setattr(forward, "sparse_forward", spy)
    return seen


def test_the_golden_run(host_folders):
    def weights(module):
        shapes = {key: tuple(tensor.shape) for key, tensor in module.state_dict().items()}
        return {
            key: torch.ones(shape) if key.endswith("gamma") else seeded(key, shape) for key, shape in shapes.items()
        }

    sizes = {"dim": 256, "ffn_dim": 512, "num_heads": 2, "num_layers": 4, "vace_layers": 2, "vace_in_dim": 96}
    base = comfy.sd.load_diffusion_model_state_dict(weights(VaceWanModel(**sizes, operations=comfy.ops.manual_cast)))
    vae = comfy.sd.VAE(weights(WanVAE(dim=8, z_dim=16, temperal_downsample=[False, True, True])), dtype=torch.float32)
    model, case = run_node("YOSEApplySVOR", model=base, **write_loras(host_folders, "golden"))[0], golden("svor")
    images, prompts = case["video"] / 255, {name: [[seeded_svor.text(name), {}]] for name in PROMPTS}
    matte = run_node("YOSEMaskEmbed", images=images, mask=case["mask"].float(), grow=0)[0]
    positive, negative, latent, _ = run_node(
        "YOSEEncode", model=model, vae=vae, images=images, yose_mask=matte, **prompts
    )
    assert torch.equal(positive[0][1]["vace_mask"][0], case["vace_context"][:, 32:])
    inputs = {"model": model, "positive": positive, "negative": negative, "latent": latent, "seed": 5, "steps": 5}
    print(found := error(WAN.process_in(run_node("YOSESampler", **inputs)[0]["samples"]), case["latents"]))
    assert found < 5e-3


def test_each_mistake_says_what_to_change(vace, svor, loras, mini, host_folders):
    folder = host_folders / "models" / "loras"
    shutil.copy(folder / loras["stage1"], folder / "copy.safetensors")
    save_file({"other.lora_down.weight": torch.ones(2, 2)}, folder / "other.safetensors")
    (folder / "pickle.ckpt").write_bytes(b"\x80\x02" * 20)
    for change, message in (
        ({"model": mini["model"].parent}, "not a VACE model. Connect Wan 2.1 VACE 1.3B"),
        ({"model": seeded_vace(256, 256, 4)}, "does not fit.*1.3B, not on 14B"),
        ({"model": svor}, "already"),
        ({"model": patch_model(vace, None)}, "before YOSE Model Patcher"),
        ({"stage2": loras["stage1"]}, "same file"),
        ({"stage2": "copy.safetensors"}, "same file"),
        ({"stage2": "other.safetensors"}, "other.safetensors is not a LoRA for Wan"),
        ({"stage2": "pickle.ckpt"}, "not a safetensors file"),
    ):
        with pytest.raises(ValueError, match=message):
            run_node("YOSEApplySVOR", **{"model": vace, **loras} | change)
    for missing, message in (("positive", "Remove the target and fill"), ("negative", "connect `negative`")):
        with pytest.raises(ValueError, match=message):
            run_node("YOSERemove", model=svor, vae=mini["vae"], images=IMAGES, mask=MASK, **PROMPTS | {missing: None})


def erasing(model, vae, given):
    """A model that sees through the shadow as well as the object. The real one runs too, to count tokens."""
    with torch.inference_mode():
        clean = WAN.process_in(vae.encode(CLEAN))

    def wrapper(apply, args):
        given.append(args["c"]["vace_context"][0, 0, 32:].sum())
        return clean.expand_as(apply(args["input"], args["timestep"], **args["c"]))

    model = model.clone()
    model.set_model_unet_function_wrapper(wrapper)
    return patch_model(model, None)


@pytest.mark.parametrize("speed", ["exact", "fast"])
def test_what_it_erases_outside_the_mask_is_kept_only_with_shadows(svor, mini, calls, speed):
    given = []
    inputs = {"model": erasing(svor, mini["vae"], given), "vae": mini["vae"], "images": IMAGES, "mask": MASK, **PROMPTS}
    inputs |= {"steps": 6, "speed": speed}
    without, narrow = run_node("YOSERemove", **inputs, reveal=False)
    assert_only_matte_changed(IMAGES, without, narrow)
    assert narrow[SHADOW].mean() < 0.3
    few, calls[:] = calls[-1][1], []
    result, matte = run_node("YOSERemove", **inputs, shadows=True)
    assert_only_matte_changed(IMAGES, result, matte)
    assert (result - CLEAN)[SHADOW].abs().mean() < 0.2 * (IMAGES - CLEAN)[SHADOW].abs().mean()
    assert not matte[..., 140:].any()
    assert few < calls[-1][1] < 0.6 * 4 * 6 * 13
    assert len(set(map(float, given))) == 1  # the model's hole is the object's, whole, whatever could be revealed


def test_protect_holds_against_its_shadows(svor, mini):
    protect = square(1, *SHAPE[1:], 66, 50, 12)
    inputs = {"model": erasing(svor, mini["vae"], []), "vae": mini["vae"], "images": IMAGES, "mask": MASK, **PROMPTS}
    matte = run_node("YOSERemove", **inputs, steps=1, shadows=True, protect=protect)[1]
    assert not (matte * protect).any()
    assert matte[SHADOW & (protect == 0)].mean() > 0.9


@torch.inference_mode()
def test_stopping_for_the_estimate_changes_no_step_and_adds_no_dense_one(svor, mini, calls):
    masks, settings, progress = embed(MASK[:5].byte() * OPAQUE), SamplerSettings(3, 20), Progress()
    *prompts, latent, _ = encode(svor, mini["vae"], IMAGES[:5], masks, progress, None, *PROMPTS.values())
    begun = effects.begin(svor, prompts, latent, settings, progress)
    every = embed(torch.full_like(masks.pixel, OPAQUE, dtype=torch.uint8))
    resumed = effects.finish(svor, prompts, latent, begun, every, None, settings, progress)["samples"]
    assert (
        error(resumed, sample(svor, *prompts, {**latent, "samples": 0 * resumed}, settings, progress)["samples"]) < 1e-4
    )
    effects.finish(patch_model(svor, None), prompts, latent, begun, masks, None, settings, progress)
    assert begun.done + sum(batch for batch, ran, total in calls if ran == total) / 2 == 5


def test_fast_guides_only_the_early_steps(svor, vace, mini, calls):
    inputs = {"vae": mini["vae"], "images": IMAGES[:1], "mask": MASK[:1], **PROMPTS, "steps": 10}
    for model, speed, passes in ((svor, "exact", 20), (svor, "fast", 14), (vace, "fast", 20)):
        calls.clear()
        run_node("YOSERemove", model=patch_model(model, None), **inputs, speed=speed)
        assert sum(batch for batch, *_ in calls) == passes


def test_train_and_check_take_it(svor, vace, mini, host_folders):
    (folder := host_folders / "input" / "svor").mkdir()
    write_clip(folder / "clip.mp4", scene(0, 9, 64, 64))
    small = {"folder": "svor", "steps": 2, "batch": 2, "examples": 2, "frames": 5, "width": 64, "height": 48}
    name = run_node("YOSETrain", model=svor, vae=mini["vae"], positive=PROMPTS["positive"], **small)[0]
    with pytest.raises(ValueError, match="weights for SVOR.*the model is VACE"):
        run_node("YOSEModelPatcher", model=vace, diffsim=name)
    inputs = {"model": run_node("YOSEModelPatcher", model=svor, diffsim=name)[0], "vae": mini["vae"], **PROMPTS}
    inputs |= {"images": IMAGES[:1], "mask": MASK[:1]}
    report = run_node("YOSECheck", **inputs)[0]
    assert all(text in report for text in ("SVOR of width 128", "[pass] Sparse blocks", "[pass] DiffSim's fold"))
    assert_only_matte_changed(IMAGES[:1], *run_node("YOSERemove", **inputs, steps=3, shadows=True).args)


@pytest.mark.parametrize("name", ["lamp", "toaster", "mop", "car-park"])
def test_the_real_models_effects_are_found(name, footage):
    found = effects_of(name)
    assert found.growth < 0.15 if name == "car-park" else found.taken_in > 0.85
    assert found.flicker < 0.03
