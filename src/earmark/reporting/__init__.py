"""Summaries of a results directory by site, day and label."""
