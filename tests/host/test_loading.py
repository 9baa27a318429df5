"""Model, VAE and DiffSim files: the right ones open, and the wrong ones are named."""

import gc
import hashlib
import http.server
import json
import logging
import threading
import weakref

import comfy.sd
import pytest
import torch
from safetensors.torch import save, save_file

from devtools.pack import run_node
from devtools.seeded import seeded_diffsim, seeded_file, seeded_vace, vace_file
from golden.seeded_weights import diffsim, minimax
from miniature import files
from support import error, golden, load_weights, minimax_velocity, patch_with, square
from yose.dit import diffsim_file
from yose.dit.diffsim import FORMS
from yose.host.models.families import architecture_of, load_diffsim
from yose.host.models.family import Published
from yose.host.models.minimax import MINIMAX, host_key, load_minimax
from yose.host.patch import patcher
from yose.host.vae.loading import load_vae


def repack(prefix=""):
    return {prefix + host_key(key): tensor for key, tensor in minimax(256, 512, 3).items()}


@pytest.mark.parametrize("prefix", ["", "model.diffusion_model."])
def test_a_wan_keyed_repack_loads_quietly(prefix, host_folders, caplog):
    with caplog.at_level(logging.WARNING):
        model = load_weights(host_folders, "repack", repack(prefix))
    case = golden("dense_forward")
    velocity = minimax_velocity(model, case["x"], case["timestep"], torch.ones(2, 3, 6, 10, dtype=torch.bool))
    assert error(velocity, case["velocity"]) < 1e-4
    assert "missing" not in caplog.text
    assert model.get_model_object("model_sampling").shift == 3
    assert model.model_size() < 1.1 * sum(tensor.nbytes for tensor in repack().values())


def test_minimax_from_the_stock_loader_is_refused(tmp_path):
    save_file(repack(), tmp_path / "repack.safetensors")
    with pytest.raises(ValueError, match="repack.safetensors.*Load MiniMax-Remover"):
        run_node(
            "YOSEModelPatcher",
            model=comfy.sd.load_diffusion_model(str(tmp_path / "repack.safetensors")),
            diffsim="auto",
        )


def test_another_model_gets_the_supported_ones_named(tmp_path):
    weights = repack() | {"patch_embedding.weight": torch.zeros(256, 16, 1, 2, 2)}
    save_file(weights, tmp_path / "t2v.safetensors")
    with pytest.raises(ValueError, match="t2v.safetensors.*MiniMax-Remover.*VACE"):
        run_node(
            "YOSEModelPatcher", model=comfy.sd.load_diffusion_model(str(tmp_path / "t2v.safetensors")), diffsim="auto"
        )


def test_wrong_model_files(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(files.DIT.read_bytes()[:100_000])
    torch.save(repack(), tmp_path / "pickle.pt")
    save_file({k: v for k, v in repack().items() if k != "blocks.2.self_attn.k.weight"}, tmp_path / "part.safetensors")
    for path in (*tmp_path.iterdir(), files.VAE, vace_file(128, 128, 2)):
        with pytest.raises(ValueError, match=f"{path.name}.*Expected MiniMax-Remover"):
            load_minimax(path)


def test_a_wrong_vae(mini):
    from comfy.taesd.taehv import TAEHV

    wrong = load_vae(seeded_file("wan22_tiny", TAEHV(latent_channels=48)))
    for inputs in ({"vae": wrong}, {"decode_vae": wrong}):
        with pytest.raises(ValueError, match="wan22_tiny.safetensors.*Wan 2.1 VAE"):
            run_node("YOSERemove", **mini | inputs, images=torch.rand(1, 32, 32, 3), mask=square(1, 32, 32, 4, 4, 4))


def test_wrong_diffsim_files(host_folders, golden_minimax, tmp_path):
    with pytest.raises(ValueError, match="given.safetensors.*width 128 with 2 blocks.*width 256 with 3 blocks"):
        patch_with(host_folders, golden_minimax, diffsim(128, 2))
    with pytest.raises(ValueError, match="MiniMax-Remover of width 128.*VACE of width 128"):
        patch_with(host_folders, seeded_vace(128, 128, 2), diffsim(128, 2))
    (tmp_path / "cut.safetensors").write_bytes(files.DIFFSIM.read_bytes()[:5000])
    save_file(diffsim(256, 3), tmp_path / "newer.safetensors", {"yose": json.dumps({"version": 99})})
    for path in (*tmp_path.iterdir(), files.VAE):
        with pytest.raises(ValueError, match=f"{path.name}.*Expected DiffSim weights"):
            load_diffsim(path, golden_minimax)


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_file_opens_whole_and_sets_its_shift(form, host_folders, vace):
    saved = seeded_diffsim(architecture_of(vace), form, shift=2.5)
    diffsim_file.save_diffsim(host_folders / "models" / "yose" / "own.safetensors", saved, {})
    model = run_node("YOSEModelPatcher", model=vace, diffsim="own.safetensors")[0]
    torch.testing.assert_close(patcher.patch_of(model).diffsim.state_dict(), saved.state_dict(), rtol=0, atol=0)
    assert model.get_model_object("model_sampling").shift == 2.5


def test_a_version_1_file_opens(mini):
    """The miniature's file is the stored sample of format version 1."""
    weights = load_diffsim(files.DIFFSIM, mini["model"])
    assert (weights.form, weights.shift) == ("published", 3.0)
    assert weights.part_a.any()


@pytest.fixture
def published(host_folders, golden_minimax, monkeypatch):
    """A loopback server for the checkpoint, with the small model standing for the full-size one."""
    body = save(diffsim(256, 3))
    served = {"body": body, "requests": 0}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served["requests"] += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(served["body"])

    server = served["server"] = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url, digest = f"http://127.0.0.1:{server.server_port}/checkpoint", hashlib.sha256(body).hexdigest()
    monkeypatch.setattr(
        MINIMAX, "published", Published(architecture_of(golden_minimax), "its.safetensors", url, digest)
    )
    yield served
    server.shutdown()
    server.server_close()
    (host_folders / "models" / "yose" / MINIMAX.published.filename).unlink(missing_ok=True)


def test_auto_downloads_once(published, golden_minimax):
    for _ in range(2):
        model = run_node("YOSEModelPatcher", model=golden_minimax, diffsim="auto")[0]
        assert torch.equal(patcher.patch_of(model).diffsim.part_a, diffsim(256, 3)["part_a"])
    assert published["requests"] == 1
    assert model.get_model_object("model_sampling").shift == 1


@pytest.mark.parametrize("fault", ["other bytes", "cut short", "offline"])
def test_a_failed_download_leaves_nothing_and_gives_the_link_and_folder(fault, published, golden_minimax):
    published["body"] = published["body"][::-1] if fault == "other bytes" else published["body"][:1000]
    if fault == "offline":
        published["server"].shutdown()
        published["server"].server_close()
    before = set(patcher.diffsim_folder().iterdir())
    with pytest.raises(RuntimeError) as raised:
        run_node("YOSEModelPatcher", model=golden_minimax, diffsim="auto")
    assert MINIMAX.published.url in str(raised.value)
    assert str(patcher.diffsim_folder()) in str(raised.value)
    assert set(patcher.diffsim_folder().iterdir()) == before


def test_auto_is_cached_context_for_other_models(golden_minimax, vace):
    for model in (golden_minimax, vace):
        assert patcher.patch_of(run_node("YOSEModelPatcher", model=model, diffsim="auto")[0]).diffsim is None


def test_the_published_hash_is_right(published_diffsim):
    assert hashlib.sha256(published_diffsim.read_bytes()).hexdigest() == MINIMAX.published.sha256


def test_a_dropped_model_is_freed(host_folders):
    model = patch_with(host_folders, load_weights(host_folders, "dropped", minimax(256, 512, 3)), diffsim(256, 3))
    case, weights = golden("sparse_forward"), weakref.ref(model.model.diffusion_model)
    minimax_velocity(model, case["x"], case["timestep"], case["core"][:, 0])
    del model
    gc.collect()
    assert weights() is None
