"""Readers and writers of file formats: label tables, hierarchies and model archives."""
