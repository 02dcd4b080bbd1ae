"""The review page: its HTTP server, its private JSON API and its static files."""
