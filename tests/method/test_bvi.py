import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from yose.dit.bvi import select
from yose.masks.embedding import dilate

CPU = torch.device("cpu")


@st.composite
def cores(draw):
    shape = [draw(st.integers(1, most)) for most in (4, 3, 5, 6)]
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    shares = torch.tensor([draw(st.sampled_from([0, 0.02, 0.1, 1])) for _ in range(shape[0])])
    return torch.rand(shape, generator=generator) < shares.view(-1, 1, 1, 1)


@given(cores())
def test_gather_equals_the_papers_grid_sample(core):
    selection, total = select(core, CPU), core[0].numel()
    tokens = torch.randn(len(core), total, 3)
    for sample, chosen in enumerate(dilate(core).flatten(1)):
        index = chosen.nonzero()[:, 0]
        grid = torch.stack([(2 * index + 1) / total - 1, torch.zeros(len(index))], -1)[None, None]
        expected = F.grid_sample(tokens[sample].T[None, :, None], grid, mode="nearest", align_corners=False)
        assert torch.equal(selection.gather(tokens)[sample, : len(index)], expected[0, :, 0].T)
        assert not selection.weight[sample, len(index) :].any()


@given(cores())
def test_padding_reaches_neither_outputs_nor_gradients(core):
    selection, chosen = select(core, CPU), dilate(core).flatten(1)[..., None]
    tokens = torch.randn(len(core), core[0].numel(), 2, requires_grad=True)
    back = selection.scatter(selection.gather(tokens)[:, : selection.length])
    back.sum().backward()
    assert torch.equal(back, tokens * chosen)
    assert torch.equal(tokens.grad, chosen.float().expand_as(tokens))


@given(cores())
def test_the_slots_hold_the_core_and_its_ring_with_their_weights(core):
    selection = select(core, CPU)
    ring = F.max_pool2d(core.float(), 3, 1, 1) - core.float()
    assert torch.equal(selection.scatter(selection.weight)[..., 0], (core + ring / 2).flatten(1))
