"""The command line. Each command parses its options, calls the Python API and prints."""
