"""Studies: sweeps, the run store, reports and the command line."""
