"""A training's state as bytes, so that it can go on in another process.

Every attribute is saved, however deep, apart from the workbench and each `cached_property`. So
whatever comes from the table, or can be worked out again, belongs in a `cached_property`.

These are pickles: load only those that a worker wrote, never any that a user sent.
"""

import hashlib
import io
import pickle
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .data_cache import ProblemCache

# Taken at import, since an upgrade replaces the files under a process that is running.
_RELEASE = hashlib.sha256(
    f"{torch.__version__} {np.__version__}".encode()
    + b"".join(file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py")))
)


def save(state: dict[str, Any], cache: ProblemCache, purpose: str) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(state)
    body = buffer.getvalue()
    return _seal(body, cache, purpose) + body


def load(checkpoint: bytes, cache: ProblemCache, purpose: str) -> dict[str, Any] | None:
    """None if it is damaged, or was saved by other code or for another purpose."""
    seal, body = checkpoint[: _RELEASE.digest_size], checkpoint[_RELEASE.digest_size :]
    return _Unpickler(body, cache).load() if seal == _seal(body, cache, purpose) else None


def forget(holder: object, *names: str) -> None:
    """Have these cached properties worked out again."""
    for name in names:
        vars(holder).pop(name, None)


def _seal(body: bytes, cache: ProblemCache, purpose: str) -> bytes:
    problem, digest = cache.problem, _RELEASE.copy()
    shape = (len(problem.inputs), len(problem.splits.folds))
    digest.update(f"{purpose} {shape} {problem.seed} {problem.metric} {problem.precision}".encode())
    digest.update(body)
    return digest.digest()


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, torch.device):
            return "device"
        return "bench" if isinstance(value, ProblemCache) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            # NumPy has no bfloat16.
            exact = value.float() if value.dtype == torch.bfloat16 else value
            return _tensor, (exact.cpu().numpy(), value.dtype, value.device)
        kind = type(value)
        if not kind.__module__.startswith("foldwise.trainers.") or not hasattr(value, "__dict__"):
            return NotImplemented
        kept = {
            name: attribute
            for name, attribute in vars(value).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
        return _blank, (kind,), kept


class _Unpickler(pickle.Unpickler):
    def __init__(self, body: bytes, cache: ProblemCache) -> None:
        super().__init__(io.BytesIO(body))
        self._cache = cache

    def persistent_load(self, name: str) -> Any:
        return self._cache if name == "bench" else self._cache.device


def _tensor(array: np.ndarray, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(array, dtype=dtype, device=device)


def _blank(kind: type) -> Any:
    return object.__new__(kind)
