"""Differential privacy and secure sums. docs/privacy.md states the threat model."""
