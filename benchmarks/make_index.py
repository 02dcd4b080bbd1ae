#!/usr/bin/env python3
"""Replicate an index's recordings under new names and digests, until it has HOURS of audio."""

import argparse
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from earmark.storage.index import open_index_database
from earmark.storage.results import open_results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index_directory", type=Path, metavar="INDEX")
    parser.add_argument("hours", type=float, metavar="HOURS")
    args = parser.parse_args()
    with (
        open_results(args.index_directory, writable=True) as results,
        open_index_database(args.index_directory) as database,
    ):
        recordings = list(results.iter_analyzed_recordings())
        all_chunks = database.read_chunks(entry.id for entry in database.list_entries())
        groups = groupby(all_chunks, lambda chunk: chunk.digest)
        chunks_by_digest = {digest: list(chunks) for digest, chunks in groups}
        copy_count = round(args.hours * 3600 / sum(r.duration_s for r in recordings))
        for number in range(1, copy_count):
            copied_chunks = {}
            for recording in recordings:
                name, digest = f"{number}/{recording.name}", f"{recording.digest}{number:06}"
                copy = replace(recording, path=f"/{name}", name=name, digest=digest)
                results.insert_recording(copy, ())
                chunks = chunks_by_digest[recording.digest]
                copied_chunks[digest] = [chunk._replace(digest=digest) for chunk in chunks]
            database.replace_chunks(copied_chunks)
        results.commit()


if __name__ == "__main__":
    main()
