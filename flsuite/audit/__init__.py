"""A membership-inference test of a final model."""
