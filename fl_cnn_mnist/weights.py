"""A backbone's weights, from wherever the settings say, checked against its architecture."""

import hashlib
import pickle
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torchvision.models import get_model_weights

from fl_cnn_mnist.architectures import LAST_LAYER, random_state, skeleton, torchvision_name
from fl_cnn_mnist.settings import RANDOM, CnnSettings, alternatives
from flclassificationdata.errors import InputError
from flclassificationdata.rows import Arrays
from flclassificationdata.seeds import stream
from flclassificationdata.storage.cache import Stored
from flclassificationdata.storage.extras import brief, hub_file


def obtain(options: CnnSettings, seed: int) -> Stored:
    """The backbone's state, with its `origin` in words and the `sha256` of its values."""
    name, wanted = options.name, options.weights_file or str(options.weights)
    try:
        if options.weights_file is not None:
            origin = f"the file {Path(wanted).name}"
            state = _fitted(name, _read(Path(wanted)))
        elif wanted == RANDOM:
            origin = f"random, from seed {seed}"
            state = random_state(skeleton(name, None), stream(seed, "backbone"))
        elif "/" in wanted:
            path = hub_file(wanted, "model.safetensors")
            origin = f"{wanted} on the Hugging Face hub, revision {path.parent.name[:12]}"
            state = _fitted(name, _read(path))
        else:
            known, given = _from_torchvision(name, wanted)
            origin, state = f"torchvision's {known}", _fitted(name, given)
    except InputError as error:
        raise InputError(
            f"Cannot use the weights {wanted}: {error}. {alternatives(name)}"
        ) from error
    digest = hashlib.sha256()
    for array in state.values():
        digest.update(array.tobytes())
    return {"origin": origin, "sha256": digest.hexdigest()}, state


def _from_torchvision(name: str, wanted: str) -> tuple[str, object]:
    """The weights' own name, where `wanted` is an alias, and their state."""
    members = get_model_weights(torchvision_name(name)).__members__
    if (member := members.get(wanted)) is None:
        raise InputError(f"torchvision has only {', '.join(members)}")
    try:
        return member.name, member.get_state_dict(
            progress=False, check_hash=True, weights_only=True, map_location="cpu"
        )
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"the download of {member.url} failed ({brief(error)})") from error


def _read(path: Path) -> object:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"the file cannot be read ({brief(error)})") from error
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
        raise InputError("the file is damaged, or holds more than plain tensors") from error


def _fitted(name: str, given: object) -> Arrays:
    """The tensors that the backbone needs, in its order. The old last layer is left behind."""
    if not isinstance(given, Mapping) or not all(isinstance(t, Tensor) for t in given.values()):
        raise InputError("they are not a state dict of tensors")
    needed, state = skeleton(name, None).state_dict(), {}
    for key, like in needed.items():
        # Older files, torchvision's ResNet-18 among them, hold no counters.
        tensor = given.get(key, None if like.is_floating_point() else torch.tensor(0))
        if tensor is None or tensor.shape != like.shape:
            shape = tuple(like.shape)
            raise InputError(f"they lack {key} of shape {shape}, as in torchvision's {name}")
        state[key] = tensor.detach().to(like.dtype).contiguous()
        if not state[key].isfinite().all():
            raise InputError(f"{key} holds NaN or infinity")
    for key in given:
        if key not in needed and not str(key).startswith(f"{LAST_LAYER[name]}."):
            raise InputError(f"they hold {key}, which torchvision's {name} has no place for")
    return {key: tensor.numpy() for key, tensor in state.items()}
