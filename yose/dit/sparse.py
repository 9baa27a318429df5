"""The Wan DiT on selected tokens only. Every family's main and control blocks share one sparse block.

Weights are reached only by calling their modules, so LoRAs, fp8 and offloading keep working.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

from ..grid import CHANNELS, PATCH, from_head, to_tokens
from .bvi import Selection

LATENT_VALUES = CHANNELS * PATCH**2  # of one latent in one token
Embedding = Callable[[Tensor], Tensor]  # raw token values [B, L, D] -> float32 states [B, L, C]; affine


class Context(Protocol):
    """What stands in for the outer tokens of one stream of blocks. `row` counts blocks, the head, control blocks."""

    def modulate(self, row: int, modulation: Tensor) -> Tensor:
        """Adjust a block's six modulation vectors [B, 6, C], or the head's, which has only the first two."""

    def attend(self, row: int, block: Any, h: Tensor, shift: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The attention input of `h` [B, L, C], and keys (before RoPE) and values for all slots, [B, N, C]."""


class ContextSource(Protocol):
    """A source of outer keys and values: DiffSim, or cached context."""

    def running(self, selection: Selection) -> int:
        """How many slots go through the blocks."""

    def stream(self, index: int, selection: Selection, raw: Tensor, embed: Embedding) -> Context:
        """The context of the main blocks (`index` 0), or of the control blocks on one control."""


@dataclass(frozen=True)
class BlockInputs:
    """What every block shares in one call of the model, and the host's kernels."""

    time: Tensor  # [B, C]
    text: Tensor | None
    freqs: Tensor  # [1, N, ...] RoPE, in token order
    attention: Callable[..., Tensor]
    rope: Callable[[Tensor, Tensor], Tensor]
    cast: Callable[..., Tensor]
    options: dict[str, Any]  # the host's transformer_options


def keys_values(attention: Any, n: Tensor) -> tuple[Tensor, Tensor]:
    return attention.norm_k(attention.k(n)), attention.v(n)


def sparse_block(
    block: Any, row: int, h: Tensor, time: Tensor, freqs: Tensor, context: Context, shared: BlockInputs
) -> Tensor:
    """One Wan block on `h` [B, L, C], given the time projection [B, 6, C] and RoPE in slot order."""
    modulation = context.modulate(row, shared.cast(block.modulation, dtype=h.dtype, device=h.device) + time)
    shift, scale, gate, shift2, scale2, gate2 = modulation.chunk(6, 1)
    attention, heads = block.self_attn, block.self_attn.num_heads
    n, k, v = context.attend(row, block, h, shift, scale)
    q = shared.rope(attention.norm_q(attention.q(n)).unflatten(2, (heads, -1)), freqs[:, : h.shape[1]]).flatten(2)
    del n
    k = shared.rope(k.unflatten(2, (heads, -1)), freqs).flatten(2)
    q = shared.attention(q, k, v, heads=heads, transformer_options=shared.options)
    del k, v
    h = torch.addcmul(h, attention.o(q), gate)
    del q
    h = h + block.cross_attn(block.norm3(h), shared.text, context_img_len=None, transformer_options=shared.options)
    return torch.addcmul(h, block.ffn(torch.addcmul(shift2, block.norm2(h), 1 + scale2)), gate2)


def _keep(state: torch.Size, _: Any, op: Any, *args: Any, **kwargs: Any) -> CheckpointPolicy:
    """Gradient checkpointing keeps costly results no larger than the state [B, L, C], and computes the rest again."""
    linear = op is torch.ops.aten.addmm.default and len(args[1]) * args[2].shape[1] == state.numel()
    costly = linear or "scaled_dot_product" in op.__name__
    return CheckpointPolicy.MUST_SAVE if costly else CheckpointPolicy.PREFER_RECOMPUTE


def _patch_embed(layer: Any, raw: Tensor) -> Tensor:
    """Run a patch embedding on loose tokens, laid out as a strip one token wide."""
    strip = raw[..., : layer.in_channels * PATCH**2].float().unflatten(2, (-1, PATCH, PATCH)).transpose(1, 2)
    return layer(strip.flatten(2, 3)[:, :, None]).flatten(2).transpose(1, 2).contiguous()


def sparse_forward(
    dit: Any,
    x: Tensor,
    shared: BlockInputs,
    selection: Selection,
    source: ContextSource,
    controls: Sequence[tuple[Tensor, float]] = (),
) -> Tensor:
    """The velocity [B, 16, t, h, w] for the model's input `x`, and 0 on tokens that did not run.

    `controls` are the inputs of the control blocks [B, 96, t, h, w] with their strengths. Every stream's raw
    values start with the noisy latent and then the holed video's latent, which is what DiffSim relies on.
    """
    running, head_row = source.running(selection), len(dit.blocks)
    time = dit.time_projection(shared.time).unflatten(1, (6, -1))
    freqs = selection.gather(shared.freqs)

    def embed_main(raw: Tensor) -> Tensor:
        return _patch_embed(dit.patch_embedding, raw)

    def embed_control(raw: Tensor) -> Tensor:
        control = _patch_embed(dit.vace_patch_embedding, raw[..., LATENT_VALUES:]).to(x.dtype)
        return dit.vace_blocks[0].before_proj(control) + embed_main(raw)

    def begin(index: int, latents: Sequence[Tensor], embed: Embedding) -> tuple[Tensor, Context]:
        raw = selection.gather(to_tokens(torch.cat(list(latents), 1)))
        return embed(raw[:, :running]).to(x.dtype), source.stream(index, selection, raw, embed)

    def run(block: Any, row: int, h: Tensor, context: Context) -> Tensor:
        if torch.is_grad_enabled():
            keep = functools.partial(create_selective_checkpoint_contexts, functools.partial(_keep, h.shape))
            inputs = block, row, h, time, freqs, context, shared
            return checkpoint(sparse_block, *inputs, use_reentrant=False, context_fn=keep)
        return sparse_block(block, row, h, time, freqs, context, shared)

    h, main = begin(0, [x, *(control[:, :CHANNELS] for control, _ in controls[:1])], embed_main)
    branches = [begin(1 + index, [x, control], embed_control) for index, (control, _) in enumerate(controls)]
    shared.options.update(total_blocks=head_row, block_type="double")
    for row, block in enumerate(dit.blocks):
        shared.options["block_index"] = row
        h = run(block, row, h, main)
        if controls and (paired := dit.vace_layers_mapping.get(row)) is not None:
            for index, (c, context) in enumerate(branches):
                c = run(dit.vace_blocks[paired], head_row + 1 + paired, c, context)
                h = torch.add(h, dit.vace_blocks[paired].after_proj(c), alpha=controls[index][1])
                branches[index] = c, context

    head = shared.cast(dit.head.modulation, dtype=h.dtype, device=h.device) + shared.time[:, None]
    shift, scale = main.modulate(head_row, head).chunk(2, 1)
    velocity = dit.head.head(torch.addcmul(shift, dit.head.norm(h), 1 + scale))
    return from_head(selection.scatter(velocity), (x.shape[2], x.shape[3] // PATCH, x.shape[4] // PATCH))
