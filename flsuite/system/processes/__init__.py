"""Processes, threads and their meters."""
