"""The global generators of `random`, NumPy and PyTorch, for code that takes no seed.

PyTorch is seeded when it is imported, so code that does without it never pays for it.
"""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from numpy import random as numpy_random

_NUMPY = numpy_random.mtrand._rand  # the generator behind `numpy.random.rand` and the like
_seed = 0


def seed_all(seed: int) -> None:
    global _seed
    if _TorchSeeder not in map(type, sys.meta_path):
        sys.meta_path.insert(0, _TorchSeeder())
    _seed = seed
    random.seed(seed)
    _NUMPY.seed(seed)
    _seed_torch()


@contextmanager
def kept() -> Iterator[None]:
    """Afterwards the CPU's generators go on as if the block had seeded and drawn nothing."""
    global _seed
    outer, python, numpy = _seed, random.getstate(), _NUMPY.get_state()
    of_torch = torch.get_rng_state() if (torch := sys.modules.get("torch")) else None
    try:
        yield
    finally:
        _seed = outer
        random.setstate(python)
        _NUMPY.set_state(numpy)
        if torch:
            torch.set_rng_state(of_torch)
        else:  # the block may have imported it
            _seed_torch()


def _seed_torch() -> None:
    if torch := sys.modules.get("torch"):
        # `manual_seed` notes its caller's stack for each kind of GPU, which takes a millisecond.
        (torch if _has_gpu(torch) else torch.default_generator).manual_seed(_seed)


@cache
def _has_gpu(torch: ModuleType) -> bool:
    return bool(torch.cuda.is_available() or torch.backends.mps.is_available())


class _TorchSeeder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or (spec := PathFinder.find_spec(name, path)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            execute(module)
            _seed_torch()

        loader.exec_module = execute_and_seed
        return spec
