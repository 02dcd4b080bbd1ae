"""Labels untagged audio with a pretrained classifier, so that the network can learn from it."""
