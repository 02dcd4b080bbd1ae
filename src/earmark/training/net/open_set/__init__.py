"""Training of the components that detect sounds of unknown classes."""
