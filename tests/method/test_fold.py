"""The fold against the unfolded oracle, and under the host's ways of changing weights."""

import copy
import dataclasses

import comfy.model_management
import comfy.sd
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from devtools.seeded import seeded_diffsim, seeded_prompt
from golden.seeded_weights import diffsim, minimax
from support import error, golden, load_weights, minimax_velocity, patch_with, selected_latents
from yose.dit.bvi import select
from yose.dit.cache import Cached
from yose.dit.diffsim import FORMS
from yose.dit.fold import Fold
from yose.dit.plain import Plain
from yose.dit.sparse import sparse_forward
from yose.host.models.families import architecture_of
from yose.host.patch.kernels import block_inputs
from yose.host.training.frozen import frozen

CASE = golden("sparse_forward")
CORE = CASE["core"][:, 0]
WHERE = selected_latents(CORE)
CPU = torch.device("cpu")


def velocity(model):
    return minimax_velocity(model, CASE["x"], CASE["timestep"], CORE)


def in_type(model, dtype):
    clone = model.clone()
    clone.set_model_compute_dtype(dtype)
    return clone


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("family", ["minimax", "vace"])
def test_fold_equals_the_oracle_with_gradients(family, form, golden_minimax, vace):
    model = golden_minimax if family == "minimax" else vace
    device, z = model.load_device, CASE["x"][:, :16]
    condition = CASE["x"][:, 16:] if family == "minimax" else torch.randn(2, 96, 3, 12, 20)
    results, direction = [], torch.randn_like(z).to(device)
    with frozen(model, seeded_prompt(0, 8)[0][0]) as forward:
        for source in (Fold, Plain):
            weights = seeded_diffsim(architecture_of(model), form).requires_grad_().to(device)
            inputs = (x.to(device) for x in (z, CASE["timestep"] / 1000, condition))
            out = forward(*inputs, select(CORE, device), source(weights.terms()))
            results.append([out.detach(), *torch.autograd.grad((out * direction).sum(), list(weights.parameters()))])
    for ours, expected in zip(*results, strict=True):
        assert error(ours, expected) < 2e-5


def test_the_papers_form_is_its_formula(golden_minimax):
    weights, e, m = seeded_diffsim(architecture_of(golden_minimax), "paper"), torch.randn(256), torch.randn(256)
    terms = weights.terms()
    expected = (1 + weights.S) * (weights.G * m + (1 - weights.G) * (e - m)) + weights.Bias
    torch.testing.assert_close(terms.a * e + terms.b * m + terms.bias, expected)
    assert not (terms.down.any() or terms.offsets.any())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_as_accurate_as_the_oracle(dtype, host_folders, golden_minimax, monkeypatch):
    model = patch_with(host_folders, golden_minimax, diffsim(256, 3))
    inputs = torch.randn(32, *CASE["x"].shape[1:]), torch.linspace(30, 1000, 32), CORE.repeat(16, 1, 1, 1)
    truth, where = minimax_velocity(in_type(model, torch.float32), *inputs), selected_latents(inputs[2])
    ours = error(minimax_velocity(in_type(model, dtype), *inputs), truth, where)
    monkeypatch.setattr("yose.host.patch.wrappers.Fold", Plain)
    oracle = error(minimax_velocity(in_type(model, dtype), *inputs), truth, where)
    print(f"{dtype}: fold {ours:.3e}, oracle {oracle:.3e}")
    assert 1e-4 < ours <= oracle


@pytest.mark.parametrize("low_vram", [False, True])
def test_a_lora_goes_through_the_fold(low_vram, host_folders, monkeypatch):
    weights, lora = minimax(256, 512, 3), {}
    plain = load_weights(host_folders, f"plain{low_vram}", weights)
    for layer in "kv":
        up, down = 0.1 * torch.randn(256, 4), 0.1 * torch.randn(4, 256)
        name = f"diffusion_model.blocks.1.self_attn.{layer}"
        lora |= {f"{name}.lora_up.weight": up, f"{name}.lora_down.weight": down}
        weights[f"blocks.1.attn1.to_{layer}.weight"] += up @ down
    expected = velocity(patch_with(host_folders, load_weights(host_folders, "merged", weights), diffsim(256, 3)))
    model = comfy.sd.load_lora_for_models(patch_with(host_folders, plain, diffsim(256, 3)), None, lora, 1, 0)[0]
    if low_vram:  # a CPU never offloads by itself, so load as a full card would
        loaded = comfy.model_management.LoadedModel
        load = loaded.model_load
        monkeypatch.setattr(loaded, "model_load", lambda self, memory, **options: load(self, 1024, **options))
    assert error(velocity(model), expected, WHERE) < 1e-5
    assert bool(model.model.diffusion_model.blocks[1].self_attn.k.weight_function) == low_vram
    assert error(expected, CASE["velocity"], WHERE) > 1e-2


@pytest.mark.parametrize("weight_dtype", ["fp8_e4m3fn", "fp8_e5m2"])
def test_fp8_weights_go_through_the_fold(weight_dtype, host_folders, monkeypatch):
    model = patch_with(
        host_folders, load_weights(host_folders, "eight", minimax(256, 512, 3), weight_dtype), diffsim(256, 3)
    )
    assert model.model.diffusion_model.blocks[0].modulation.dtype.itemsize == 1
    ours = velocity(in_type(model, torch.float32))
    monkeypatch.setattr("yose.host.patch.wrappers.Fold", Plain)
    assert error(ours, velocity(in_type(model, torch.float32)), WHERE) < 1e-4
    assert error(ours, CASE["velocity"], WHERE) < 0.2


def test_the_original_model_stays_dense(host_folders, golden_minimax):
    before = velocity(golden_minimax)
    sparse = velocity(patch_with(host_folders, golden_minimax, diffsim(256, 3)))
    assert torch.equal(velocity(golden_minimax), before)
    assert error(sparse, before, WHERE) > 1e-2


def test_the_users_attention_override_is_called(host_folders, golden_minimax):
    model, shapes = patch_with(host_folders, golden_minimax, diffsim(256, 3)), []

    def override(attention, q, k, v, **options):
        shapes.append((q.shape[1], k.shape[1], options.get("mask")))
        return attention(q, k, v, **options)

    model.model_options["transformer_options"]["optimized_attention_override"] = override
    velocity(model)
    assert shapes == [(select(CORE, CPU).length, 180, None)] * 3


@pytest.fixture(params=["fold", "record", "cached"])
def forward(request, vace):
    """A whole sparse VACE forward with each kind of context."""
    dit, selection, stores = copy.deepcopy(vace.model.diffusion_model).cpu().float(), select(CORE, CPU), [{}]
    x, control = CASE["x"][:, :16], torch.randn(2, 96, 3, 12, 20)

    def run(source):
        step = block_inputs(dit, x, CASE["timestep"], torch.ones(2, 8, 4096), freqs, {})
        return sparse_forward(dit, x, step, selection, source, [(control, 1.0)])

    with torch.no_grad():
        freqs, source = dit.rope_encode(3, 12, 20, device=CPU, dtype=x.dtype), Cached(stores, selection, True, CPU)
        run(source)
        source = dataclasses.replace(source, record=request.param == "record")
        source = Fold(seeded_diffsim(architecture_of(vace)).terms()) if request.param == "fold" else source
        yield lambda: run(source)


def test_all_blocks_compile_as_one_graph(forward):
    graphs = []
    torch.compiler.reset()
    compiled = torch.compile(forward, fullgraph=True, backend=lambda graph, inputs: graphs.append(graph) or graph)
    assert error(compiled(), forward()) < 1e-5
    assert len(graphs) == 1


def test_a_step_never_waits_for_the_device_or_uses_float64(forward):
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            seen.update({op.overloadpacket.__name__, getattr(result, "dtype", None)})
            return result

    with Watch():
        forward()
    assert "index" in seen or "index_select" in seen
    assert not seen & {"_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero", torch.float64}
