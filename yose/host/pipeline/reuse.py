"""Finished windows, kept so that the same job need not run them again."""

import collections
import dataclasses
import hashlib
import uuid
import weakref
from fractions import Fraction
from typing import Any

import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...video.fill import StoredWindow

UNFINISHED_JOBS = 4  # so many keep their windows, waiting to be run again
PLAIN = (str, int, float, range, Fraction, torch.dtype, torch.device, type(None))

windows: "weakref.WeakValueDictionary[str, StoredWindow]" = weakref.WeakValueDictionary()  # by fingerprint
_unfinished: collections.OrderedDict[str, set[StoredWindow]] = collections.OrderedDict()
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
    elif isinstance(value, bytes):
        digest.update(value)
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


def release(job: str) -> None:
    _unfinished.pop(job, None)
