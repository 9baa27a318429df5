"""A stand-in graphics card: tensors that say they are on another device, and compute on the CPU.

It refuses what CUDA refuses (operands on two devices, `.numpy()`, more memory than it has), and counts what costs time
on a real card: kernel launches, waits for the device, and bytes copied across. Its device type is `card`, so branches
on `cuda` are not taken.

    with plugged_in(8 << 30) as meter:
        ...  # load models, run nodes
    print(meter.peak, meter.launches, meter.waits.most_common(5))
"""

import collections
import contextlib
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("card")
# Gradient checkpointing asks this of the registered backend, even for tensors on the CPU.
_backend: Any = torch.get_device_module("card")
_backend.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
DEVICE, CPU, META = torch.device("card", 0), torch.device("cpu"), torch.device("meta")
aten = torch.ops.aten
INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)
COPYING = (aten.copy_.default, aten._to_copy.default)
WAITS = (aten._local_scalar_dense.default, aten.nonzero.default, aten.masked_select.default, aten.equal.default)


@dataclass
class Meter:
    capacity: int = 1 << 60
    computes: bool = True
    live: int = 0
    peak: int = 0
    launches: int = 0
    waits: collections.Counter[str] = field(default_factory=collections.Counter)  # by the pack's file and line
    copied: collections.Counter[str] = field(default_factory=collections.Counter)
    storages: weakref.WeakSet[Any] = field(default_factory=weakref.WeakSet)

    def hold(self, storage: Any) -> None:
        if storage in self.storages:
            return
        if self.live + storage.nbytes() > self.capacity:
            raise torch.OutOfMemoryError(f"The card is out of memory ({_caller()})")
        self.storages.add(storage)
        self.add(storage.nbytes())
        weakref.finalize(storage, self.add, -storage.nbytes())

    def add(self, size: int) -> None:
        self.live += size
        self.peak = max(self.peak, self.live)


meter = Meter()


class OnCard(torch.Tensor):
    __torch_function__: Any = torch._C._disabled_torch_function_impl
    held: torch.Tensor

    def __new__(cls, held: torch.Tensor) -> Any:
        self: Any = torch.Tensor._make_wrapper_subclass(
            cls,
            held.shape,
            strides=held.stride(),
            storage_offset=held.storage_offset(),
            dtype=held.dtype,
            device=DEVICE,
        )
        meter.hold(held.untyped_storage())
        self.held = held
        return self

    def tolist(self) -> Any:
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return _run(op, args, kwargs or {})


def _caller() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and "/yose/" not in frame.f_code.co_filename:
        frame = frame.f_back
    return f"{frame.f_code.co_filename.split('/yose/')[-1]}:{frame.f_lineno}" if frame else "host"


def _refuse_mixing(op: Any, args: Any, kwargs: dict[str, Any], tensors: list[torch.Tensor]) -> None:
    strays = any(not isinstance(t, OnCard) and t.dim() > 0 for t in tensors)
    allowed = op in COPYING or (op in INDEXING and isinstance(args[0], OnCard)) or "_like" in str(op)
    if strays and any(isinstance(t, OnCard) for t in tensors) and not allowed:
        raise RuntimeError(f"Expected all tensors to be on the same device, but found card and cpu ({op}, {_caller()})")
    if getattr(kwargs.get("generator"), "device", DEVICE) == CPU:
        raise RuntimeError(f"Expected a generator on the card, but found cpu ({op}, {_caller()})")


def _without_data(op: Any, args: Any, kwargs: dict[str, Any], onto: bool) -> Any:
    """What leaves a card that only counts is zeros, and every question that it is asked gets a yes."""
    if op is aten._local_scalar_dense.default:
        return True if args[0].dtype == torch.bool else 0
    if op is aten.copy_.default and not onto:
        return args[0].zero_()
    if op is aten._to_copy.default and not onto:
        return torch.zeros(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
    return op(*args, **kwargs)


def _run(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    tensors = [t for t in tree_flatten((args, kwargs))[0] if isinstance(t, torch.Tensor)]
    here, target = any(isinstance(t, OnCard) for t in tensors), kwargs.get("device")
    onto = here if target is None else torch.device(target).type == DEVICE.type
    if not here and not onto:
        return op(*args, **kwargs)
    if op is aten._has_compatible_shallow_copy_type.default:
        return False  # so that Module.to makes new parameters
    _refuse_mixing(op, args, kwargs, tensors)
    if op is aten.copy_.default:
        onto = isinstance(args[0], OnCard)
    source = args[1] if op is aten.copy_.default else args[0] if op in COPYING else None
    if isinstance(source, torch.Tensor) and isinstance(source, OnCard) != onto:
        meter.copied[_caller()] += source.numel() * source.element_size()
        meter.waits[_caller()] += 1
    elif op in WAITS or (op in INDEXING and any(t.dtype == torch.bool for t in tensors[1:])):
        meter.waits[_caller()] += 1
    meter.launches += not op.is_view

    def unwrap(x: Any) -> Any:
        return (
            x.held if isinstance(x, OnCard) else (CPU if meter.computes else META) if isinstance(x, torch.device) else x
        )

    plain = tree_map(unwrap, args), tree_map(unwrap, kwargs)
    out = op(*plain[0], **plain[1]) if meter.computes else _without_data(op, *plain, onto)
    if op._schema.is_mutable and op._schema.returns and op._schema.returns[0].alias_info:
        return kwargs.get("out", args[0])
    return tree_map(lambda x: OnCard(x) if onto and isinstance(x, torch.Tensor) else x, out)


class _Operators(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.overloadpacket in (aten.to, aten.type_as, aten.item, aten.is_nonzero):
            with self:
                return op.decompose(*args, **kwargs or {})
        return _run(op, args, kwargs or {})


class _Literals(TorchFunctionMode):
    """Python numbers become tensors below the dispatcher, so make them on the CPU first."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and torch.device(kwargs.get("device") or CPU).type == DEVICE.type:
            data = tree_map(lambda x: x.cpu() if isinstance(x, OnCard) else x, args)
            return func(*data, **{**kwargs, "device": CPU}).to(DEVICE)
        if args and isinstance(args[0], OnCard):
            if func is torch.Tensor.new_tensor:
                return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(DEVICE)
            if func is torch.Tensor.__setitem__ and not isinstance(args[2], torch.Tensor):
                args = (*args[:2], torch.tensor(args[2], dtype=args[0].dtype))
            if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
                index = args[1] if isinstance(args[1], tuple) else (args[1],)
                args = (args[0], tuple(torch.tensor(i) if isinstance(i, list) else i for i in index), *args[2:])
        return func(*args, **kwargs)


@contextlib.contextmanager
def plugged_in(capacity: int = 24 << 30, computes: bool = True) -> Iterator[Meter]:
    """Make the card ComfyUI's compute device, with `capacity` bytes. Load models inside this block.

    Unless it `computes`, its tensors hold no data, so that a job of real size can be counted in seconds. The host then
    takes it for a recent NVIDIA card, with 16-bit types and flash attention.
    """
    import comfy.model_management as management

    global meter
    meter, real = Meter(capacity, computes), management.get_free_memory

    def free_memory(dev: torch.device | None = None, torch_free_too: bool = False) -> Any:
        if dev is not None and dev.type == "cpu":
            return real(dev, torch_free_too)
        free = meter.capacity - meter.live
        return (free, 0) if torch_free_too else free

    def total_memory(dev: torch.device | None = None, torch_total_too: bool = False) -> Any:
        return (meter.capacity, 0) if torch_total_too else meter.capacity

    changes: dict[str, Any] = dict(
        get_torch_device=lambda: DEVICE, get_free_memory=free_memory, get_total_memory=total_memory
    )
    if not computes:
        features = ("should_use_fp16", "should_use_bf16", "pytorch_attention_flash_attention")
        changes |= dict.fromkeys(features, lambda *args, **kwargs: True)
    management.unload_all_models()
    with (
        mock.patch.multiple(management, vram_state=management.VRAMState.NORMAL_VRAM, **changes),
        _Literals(),
        _Operators(),
    ):
        try:
            yield meter
        finally:
            management.free_memory(1e30, DEVICE)
