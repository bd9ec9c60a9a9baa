"""Differential privacy and secure sums. docs/threat-model.md says what they protect."""
