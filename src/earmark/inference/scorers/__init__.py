"""Scorers, which convert audio to frame-level logits: one for each training method."""
