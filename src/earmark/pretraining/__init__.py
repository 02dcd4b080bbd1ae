"""Pretrains the backbone on procedural sounds."""
