"""A public model's tokenizer and table of word pieces, from a folder or the Hugging Face hub."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.extras import hub_file

# What BERT and its heirs, GPT-2, T5, Llama, Model2Vec and static sentence models call the table.
_TABLE = re.compile(
    r"(.*\.)?(word_embeddings|wte|shared|embed_tokens|embedding)\.weight|embeddings"
)


class ModelFiles(NamedTuple):
    tokenizer: Path
    weights: Path


_NAMES = ("tokenizer.json", "model.safetensors")


def model_files(settings: DataSettings) -> ModelFiles:
    """Those in the folder `data.vectors`, or else those of `data.subword_model`."""
    folder = Path(settings.vectors) if settings.vectors else _from_hub(settings.subword_model)
    for name in _NAMES:
        if not (folder / name).is_file():
            raise InputError(
                f"data.vectors: there is no file {folder / name}. Subwords need a model's folder, "
                f"with its {' and '.join(_NAMES)}."
            )
    return ModelFiles(*(folder / name for name in _NAMES))


def is_at_hand(settings: DataSettings) -> bool:
    """Whether `data.subword_model` can be read without a download."""
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = settings.subword_model.partition("@")
    found = (try_to_load_from_cache(repository, name, revision=revision or None) for name in _NAMES)
    return all(isinstance(path, str) for path in found)


def _from_hub(model: str) -> Path:
    repository, _, revision = model.partition("@")
    try:
        paths = [hub_file(repository, name, revision or None) for name in _NAMES]
    except InputError as error:
        raise InputError(
            f"data.subword_model: {error}. If the model is in a folder, name that in data.vectors."
        ) from error
    return paths[-1].parent


def compiled(definition: str) -> Any:
    """The tokenizer that this content of a tokenizer.json describes."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(definition)
    tokenizer.padding = tokenizer.truncation = None
    return tokenizer.compile()


def common_pieces(tokenizer: Any) -> list[int]:
    """The ids of the pieces that are words, which tables list about in order of frequency.

    Reserved entries and single letters come before them. A piece's first character may be the
    mark of a word's start.
    """
    ids = tokenizer.get_vocab()
    words = [number for piece, number in ids.items() if len(piece) > 2 and piece[1:].isalpha()]
    return sorted(words or ids.values())


def read_model(files: ModelFiles) -> tuple[str, Array]:
    """The tokenizer's definition, and the (pieces, width) table with a row for each of its ids."""
    try:
        parsed = json.loads(files.tokenizer.read_bytes())
        if parsed["model"].get("dropout"):  # it would cut one word in several ways
            parsed["model"]["dropout"] = None
        definition = json.dumps(parsed, ensure_ascii=False, separators=(",", ":"))
        pieces = max(compiled(definition).get_vocab().values()) + 1
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read {files.tokenizer} as a tokenizer: {error}") from error
    table = _read_table(files.weights)
    if table.ndim != 2 or len(table) < pieces:
        raise InputError(
            f"{files.weights} has a table of shape {table.shape}, and its tokenizer has "
            f"{pieces:,} pieces. Take both files from the same model."
        )
    if not np.isfinite(table).all():
        raise InputError(f"The word pieces in {files.weights} hold NaN or infinity.")
    return definition, table[:pieces]


def _read_table(path: Path) -> Array:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            if not (names := sorted(filter(_TABLE.fullmatch, file.keys()))):
                raise InputError(f"{path} holds no table of word pieces: name a model of text.")
            if (kind := file.get_slice(names[0]).get_dtype()) not in ("F16", "F32", "F64"):
                raise InputError(f"{path} holds its word pieces as {kind}. Save them as F32.")
            return np.asarray(file.get_tensor(names[0]))
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read {path} as safetensors: {error}") from error
