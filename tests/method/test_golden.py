"""The five golden files, through the nodes and the host's sampler."""

import shutil

import comfy.sample
import comfy.samplers
import pytest
import torch

from devtools.pack import run_node
from golden.seeded_weights import diffsim, minimax
from support import WAN, error, golden, load_weights, minimax_inputs, minimax_velocity, patch_with, selected_latents
from yose.boxes import whole
from yose.host.models.conditioning import KEY
from yose.host.patch.patcher import patch_of
from yose.host.steps import encode

TOLERANCE = 1e-4


@pytest.fixture
def sparse(host_folders, golden_minimax):
    return patch_with(host_folders, golden_minimax, diffsim(256, 3))


def test_dense_forward(golden_minimax):
    case = golden("dense_forward")
    velocity = minimax_velocity(golden_minimax, case["x"], case["timestep"], torch.ones(2, 3, 6, 10, dtype=torch.bool))
    assert error(velocity, case["velocity"]) < TOLERANCE


def check_sparse(model, case):
    core = case["core"][:, 0]
    assert torch.equal(selected_latents(core)[..., ::2, ::2], case["selected"])
    velocity = minimax_velocity(model, case["x"], case["timestep"], core)
    assert error(velocity, case["velocity"], selected_latents(core)) < TOLERANCE


def test_sparse_forward(sparse):
    check_sparse(sparse, golden("sparse_forward"))


def test_published_forward(host_folders, published_diffsim):
    model = load_weights(host_folders, "wide", minimax(1536, 64, 30))
    copy = shutil.copy(published_diffsim, host_folders / "models" / "yose")
    patched = run_node("YOSEModelPatcher", model=model, diffsim="auto")[0]
    assert patch_of(patched).diffsim is not None
    check_sparse(patched, golden("published_forward"))
    (host_folders / "models" / "diffusion_models" / "wide.safetensors").unlink()
    (host_folders / copy).unlink()


@pytest.mark.parametrize("kind", ["sparse", "dense"])
def test_sampling(kind, sparse, golden_minimax, monkeypatch):
    case, model, seen = golden("sampling"), sparse if kind == "sparse" else golden_minimax, []
    core, original = case["core"][:, 0], comfy.samplers.CFGGuider.sample
    monkeypatch.setattr(comfy.sample, "prepare_noise", lambda *args: case["noise"])
    monkeypatch.setattr(comfy.samplers.CFGGuider, "sample", lambda *a: seen.append(a[4]) or original(*a))
    conditioning, latent = minimax_inputs(model, case["condition"], case["background"], core)
    result = run_node("YOSESampler", model=model, positive=conditioning, negative=conditioning, latent=latent)
    where = selected_latents(core) if kind == "sparse" else None
    assert error(seen[0], case[f"{kind}_sigmas"]) < TOLERANCE
    assert error(WAN.process_in(result[0]["samples"]), case[f"{kind}_result"], where) < TOLERANCE
    assert ("Running dense" in result.ui["text"][0]) == (kind == "dense")


def test_mask_recipe(sparse, monkeypatch):
    from devtools.seeded import seeded_vae

    monkeypatch.setattr("yose.masks.gaps.LONGEST_GAP", 0)  # its two empty frames are part of the case
    case, seen, original = golden("mask_recipe"), [], encode.encode_alike
    monkeypatch.setattr(encode, "encode_alike", lambda vae, *a: seen.append(a) or original(vae, *a))
    images = case["video"][0].movedim(0, -1) / 255
    matte, grown, _, share = run_node("YOSEMaskEmbed", images=images, mask=case["mask"][0, 0].float(), grow=0)
    latent = run_node("YOSEEncode", model=sparse, vae=seeded_vae(4), images=images, yose_mask=matte)[2]
    videos, blocks, _ = seen[0]
    assert torch.equal(grown.bool(), case["mask"][0, 0])
    assert torch.equal(blocks.repeat_interleave(8, 1).repeat_interleave(8, 2), case["block_mask"][0, 0])
    assert torch.equal(latent[KEY].core, case["core"][0])
    assert torch.equal(latent["noise_mask"][..., ::2, ::2].bool(), case["selected"])
    assert share == pytest.approx(case["selected"].float().mean())
    assert error(videos[0](slice(None), whole(*images.shape[1:3])).movedim(-1, 0), case["holed_video"][0]) < TOLERANCE
