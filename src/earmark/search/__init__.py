"""Search by example: an index of embeddings, and its ranking by similarity to examples."""
