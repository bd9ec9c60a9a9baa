"""Each setting changed alone, beside the run with none changed. Scores are on validation rows.

A change is listed if its accuracy falls by more than `--fall`, or if its run fails. DATA is a
built-in data set or a path. Changes of privacy are held against the run with only an epsilon.
"""

import argparse
import logging
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import mean

from flclassificationdata.errors import InputError, RunError
from flsuite.classifier import family
from flsuite.experiments.launch import execute
from flsuite.resolve import flatten, known_keys, parse, resolve, unused_keys
from flsuite.store.records import RunRecord

Keys = Mapping[str, object]

PLAIN: dict[str, list[object]] = {
    **{"mode": ["central"], "cohort": [3], "compress.bits": [2], "personalise": [True]},
    **{"data.clients": [20], "data.partition": ["dirichlet"], "model.schedule": ["constant"]},
    **{"model.batch_size": [2, 256, 4096], "model.epochs": [5], "model.penalty": [0.01, 1.0]},
    **{"model.optimiser": ["adamw", "sgd"], "model.weight_decay": [0.001, 0.01]},
    **{"model.layers": [4], "model.hidden": [8, 128], "model.word_dropout": [0.5]},
    **{"model.frozen": [True, False], "model.alpha": [0.001, 10.0], "model.fit_prior": [False]},
    **{"model.var_smoothing": [0.001], "model.trees": [8], "model.depth": [2, 8]},
    **{"model.batch": [1, 64], "model.bins": [4], "model.bootstrap": [False], "model.l2": [100.0]},
    **{"model.column_share": [1.0], "model.validation": [0.0], "model.learning_rate": [0.01, 0.1]},
}
PRIVATE: dict[str, list[object]] = {
    **{"privacy.updates": ["local", "summed"], "privacy.steps": [5], "privacy.unit": ["client"]},
    **{"privacy.clip": [0.01, 0.1, 10.0, 100.0], "privacy.sampling_rate": [0.02, 1.0]},
    **{"privacy.noise": ["shared"], "rounds": [10], "mode": ["central"]},
}


def accuracy(keys: Keys, seeds: int) -> float:
    scores = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as out:
            execute(resolve(parse({**keys, "seed": seed})), Path(out), cores=1)
            (folder,) = Path(out, "runs").iterdir()
            found = RunRecord.load(folder).scores
            scores.append(found.accuracy if found else 0.0)
    return mean(scores)


def changes(base: Keys) -> Iterator[Keys]:
    """Those that the model takes, and that have an effect on it."""
    kind, usual = family(str(base["model.name"])), resolve(parse(base))
    table = {"strategy": list(kind.strategies), "data.features": list(kind.features)}
    table |= PRIVATE if usual.privacy.mechanism else PLAIN
    for key in filter(known_keys(base["model.name"]).__contains__, table):
        for value in table[key]:
            try:
                settings = resolve(parse({**base, key: value}))
            except InputError:
                continue
            if settings != usual and key not in unused_keys(settings):
                yield {key: value}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--fall", type=float, default=0.03)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    shared = {"data.path" if Path(options.data).exists() else "data.name": options.data}
    shared |= {"data.validation": True, "evaluate_every": 1000}
    if "epsilon" in "".join(options.set):
        shared["privacy.repeatable"] = True
    shared |= flatten(tomllib.loads("\n".join(options.set)))
    for model in options.models:
        base = shared | {"model.name": model}
        usual, tried = accuracy(base, options.seeds), list(changes(base))
        print(f"{options.data}, {model}: {usual:.3f}, with {len(tried)} changes", flush=True)
        for change in tried:
            try:
                if (found := accuracy({**base, **change}, options.seeds)) < usual - options.fall:
                    print(f"  {change}: {found:.3f}", flush=True)
            except (InputError, RunError) as error:
                print(f"  {change}: {error}", flush=True)


if __name__ == "__main__":
    main()
