"""The figures of a study: arms, means with their intervals, and differences."""
