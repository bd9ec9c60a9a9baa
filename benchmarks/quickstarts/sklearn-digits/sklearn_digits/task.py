"""The model and the data: scikit-learn's own copy of 1,797 handwritten digits."""

from functools import cache

import numpy as np
from flwr.app import ArrayRecord
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

CLASSES, FEATURES = 10, 64


@cache
def load_data(partition_id: int, num_partitions: int):
    x, y = load_digits(return_X_y=True)
    rows = np.random.default_rng(0).permutation(len(y))[partition_id::num_partitions]
    train, test = np.split(rows, [int(0.8 * len(rows))])
    return x[train] / 16, y[train], x[test] / 16, y[test]


def get_model(arrays: ArrayRecord, config) -> LogisticRegression:
    model = LogisticRegression(
        C=config["inverse-penalty"], max_iter=config["local-epochs"], warm_start=True
    )
    model.classes_ = np.arange(CLASSES)
    model.coef_, model.intercept_ = arrays.to_numpy_ndarrays()
    return model
