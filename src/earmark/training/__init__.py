"""Training of models from weak labels."""
