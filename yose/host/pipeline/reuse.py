"""Finished windows, kept so that the same job need not run them again."""

import collections
import dataclasses
import hashlib
import uuid
import weakref
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...video.fill import StoredWindow

Encoded = TypeVar("Encoded")
UNFINISHED_JOBS = 4  # so many keep their windows, waiting to be run again
PLAIN = (str, int, float, range, Fraction, torch.dtype, torch.device, type(None))

windows: "weakref.WeakValueDictionary[str, StoredWindow]" = weakref.WeakValueDictionary()  # by fingerprint
_unfinished: collections.OrderedDict[str, set[StoredWindow]] = collections.OrderedDict()
_start: dict[str, Any] = {}  # what the latest job made before its seed mattered: one window's reveal and encode
_names: dict[int, str] = {}  # of living objects, by their id


def _name(value: object) -> str:
    """A name that no other object will ever have. An id alone is used again once its object has gone."""
    if id(value) not in _names:
        try:
            weakref.finalize(value, _names.pop, id(value))
        except TypeError:  # its end cannot be watched, so it never counts as the same
            return uuid.uuid4().hex
        _names[id(value)] = uuid.uuid4().hex
    return _names[id(value)]


def _feed(digest: Any, value: object) -> None:
    digest.update(f"<{type(value).__name__}>".encode())
    if isinstance(value, PLAIN):
        digest.update(repr(value).encode())
    elif isinstance(value, bytes | np.ndarray):
        digest.update(bytes(value))
    elif isinstance(value, Tensor):
        digest.update(repr((value.shape, value.dtype)).encode())
        for part in value if value.ndim > 2 else [value]:
            digest.update(part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            _feed(digest, item)
    elif dataclasses.is_dataclass(value):
        _feed(digest, [getattr(value, field.name) for field in dataclasses.fields(value)])
    else:  # a model, or anything else whose contents cannot be compared: the host hands on the same object if unchanged
        digest.update(_name(value).encode())
        if isinstance(value, ModelPatcher):
            _feed(digest, [str(value.patches_uuid), value.object_patches, value.model_options])
    digest.update(b"</>")


def fingerprint(*values: object) -> str:
    digest = hashlib.sha256()
    _feed(digest, values)
    return digest.hexdigest()


def hold(job: str, window: StoredWindow) -> None:
    """Keep a job's windows until it finishes, or newer unfinished jobs push it out."""
    _unfinished.setdefault(job, set()).add(window)
    _unfinished.move_to_end(job)
    while len(_unfinished) > UNFINISHED_JOBS:
        _unfinished.popitem(last=False)


def held_bytes(job: str) -> int:
    return sum(window.path.stat().st_size for window in _unfinished.get(job, ()) if window.path.exists())


def start_name(*values: object, revealed: StoredWindow | None) -> str:
    """The name for `first_encode`. What was revealed is kept with it, since the encode is of exactly those pixels."""
    if (name := fingerprint(*values, revealed)) not in _start:
        _start.clear()
    _start["revealed"] = revealed
    return name


def first_encode(name: str | None, compute: Callable[[], Encoded]) -> Encoded:
    """The same job with another seed takes this up again. It is a few latents in RAM."""
    if name is None:
        return compute()
    if name not in _start:
        _start[name] = compute()
    return _start[name]


def release(job: str) -> None:
    _unfinished.pop(job, None)


def forget() -> None:
    """So that the next job starts from nothing, as a benchmark's must."""
    _unfinished.clear()
    _start.clear()
