"""Continues from a trained network: a new branch on its frozen spectral layers."""
