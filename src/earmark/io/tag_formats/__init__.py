"""The formats of tables of tags, one module each, and the readers for all other tables."""
