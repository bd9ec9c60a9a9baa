"""Whatever a user's code draws at random follows from the run's seed."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.random import mtrand

# Sites are threads, and share the global generators that dropout and the like draw on.
_generators = threading.RLock()
_spare: list[np.random.MT19937] = []  # swapping NumPy's costs a hundredth of copying its state


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """The generators of PyTorch, NumPy and Python, for this thread alone, and as before after."""
    gpus = [device] if device and device.type == "cuda" else []
    with _generators, torch.random.fork_rng(gpus):
        numpys, pythons = mtrand.get_bit_generator(), random.getstate()
        mtrand.set_bit_generator(own := _spare.pop() if _spare else np.random.MT19937())
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        try:
            yield
        finally:
            mtrand.set_bit_generator(numpys)
            _spare.append(own)
            random.setstate(pythons)
