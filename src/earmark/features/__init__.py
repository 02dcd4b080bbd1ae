"""Acoustic features: spectrograms, cepstra, segment statistics and pretrained embeddings."""
