"""Evaluation of a results directory against ground-truth tags and times."""
