"""Those figures and a run's findings, in words."""
