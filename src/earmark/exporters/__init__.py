"""The files that are generated from a results database."""
