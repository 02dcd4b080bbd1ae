"""Recordings joined to their annotations: tags, times, answers, hierarchies and sites."""
