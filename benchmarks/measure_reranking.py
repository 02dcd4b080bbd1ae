#!/usr/bin/env python3
"""Answer the best hits of the search in OUT, and print the time of the re-ranking as JSON."""

import json
import sys
import time
from pathlib import Path

from earmark.core.answers import Answer
from earmark.core.events import Event
from earmark.search.feedback import collect_queries
from earmark.search.index import find_index, open_index
from earmark.search.ranking import create_shortlist
from earmark.storage.results import open_results

ROUND_COUNT, ANSWERS_PER_ROUND = 5, 20
HIT_COUNT = 1000


def main() -> None:
    with open_results(Path(sys.argv[1])) as results:
        index = open_index(find_index(results))
        ((label, query),) = collect_queries(results, index).items()
        shortlist = create_shortlist(index, query)
        hits, times_s = shortlist.rank_hits(query, HIT_COUNT), []
        for round_index in range(ROUND_COUNT):
            answers = []
            for rank, hit in enumerate(hits[round_index * ANSWERS_PER_ROUND :][:ANSWERS_PER_ROUND]):
                event = Event(hit.onset_s, hit.offset_s, label, hit.confidence)
                answer = Answer(event, "no") if rank % 2 else Answer(event, "yes", event)
                answers.append((hit.recording, answer))
            results.answers.insert_answers(answers)
            start_s = time.perf_counter()
            shortlist.rank_hits(collect_queries(results, index)[label], HIT_COUNT)
            times_s.append(time.perf_counter() - start_s)
    print(json.dumps({"max_reranking_s": max(times_s)}))


if __name__ == "__main__":
    main()
