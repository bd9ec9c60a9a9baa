"""A study of a user's Flower app. Its metrics are its own, so none is known to be better high."""

from flsuite.store.results import Results


def is_of_apps(results: Results) -> bool:
    return any("app" in entry.record.settings for entry in results.entries)
