"""Runs one task per recording on threads, worker processes or a Dask cluster."""
