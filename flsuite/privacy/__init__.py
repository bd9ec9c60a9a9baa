"""Differential privacy and secure sums. docs/guides/threat-model.md says what they protect."""
