"""The `net` method: a convolutional network trained on weak labels, then on pseudo-labels."""
