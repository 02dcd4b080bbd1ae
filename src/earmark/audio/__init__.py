"""Audio input: file discovery, decoding, live sources and recorder metadata."""
