"""Data sets, readers, features, splits and scores. Internal to flsuite: no public API."""
