"""The model file: `model_file` has the top-level schema, and each component has its own codec.

Every stored key and member name is a literal here. The fingerprint hashes the JSON text and the
members in order, so changing the order of keys or members, or the type of a number, would make
existing results directories reject their model. For the same reason, a key that is newer than
version 1 is written only if its value differs from the one that version 1 implies.
"""
