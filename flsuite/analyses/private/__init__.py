"""Analyses under `privacy.epsilon`, with intervals that count the noise.

Each finds the scale of its columns with a small part of its budget, and spends the rest on one last
sum. All that a table shows, and each choice between showing and withholding, comes from noisy sums.
"""
