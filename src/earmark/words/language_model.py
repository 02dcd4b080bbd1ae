"""A back-off n-gram language model, estimated from text or read from an ARPA file."""

import gzip
import logging
import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from heapq import nsmallest
from itertools import chain, islice, pairwise
from pathlib import Path

from earmark.utils.errors import EarmarkError

logger = logging.getLogger("earmark")

NGram = tuple[str, ...]
_WordSplitter = Callable[[str], list[str]]

ABSOLUTE_DISCOUNT = 0.75
MAX_NGRAM_COUNT = 300_000  # excluding unigrams; each takes about 3 kB in the decoding graph
MAX_COST = 99  # in nats
SENTENCE_START = "<s>"


@dataclass(frozen=True)
class LanguageModel:
    """Costs are negative natural logarithms. Every vocabulary word has a unigram."""

    costs: dict[NGram, float]
    backoff_costs: dict[NGram, float]  # by history

    def compute_cost(self, history: NGram, word: str) -> float:
        """Return -ln p(`word` | `history`)."""
        if (cost := self.costs.get((*history, word))) is not None:
            return cost
        return self.backoff_costs.get(history, 0) + self.compute_cost(history[1:], word)


def read_language_model(
    path: Path | None, words: Collection[str], split_words: _WordSplitter
) -> LanguageModel:
    """Read an ARPA file or plain text, restricted to `words`. None gives a uniform model."""
    if path is None:
        return _estimate_bigrams((), words)
    open_file = gzip.open if path.suffix == ".gz" else open
    try:
        with open_file(path, "rt", encoding="utf-8-sig") as file:
            first_lines = list(islice(file, 100))
            lines = chain(first_lines, file)
            if "\\data\\" in map(str.strip, first_lines):
                model = _parse_arpa(lines, words, split_words, path.name)
            else:
                sentences = (part for line in lines for part in re.split(r"[.!?]\s", line))
                model = _estimate_bigrams(map(split_words, sentences), words)
                if len(model.costs) == len(words):
                    raise EarmarkError(f"{path.name} has no sentence of the vocabulary's words")
    except UnicodeDecodeError:
        raise EarmarkError(f"{path.name} is not UTF-8 text") from None
    except (OSError, EOFError, zlib.error) as error:
        raise EarmarkError(f'cannot read "{path}": {error}') from error
    return _prune_ngrams(model)


def _estimate_bigrams(sentences: Iterable[list[str]], words: Collection[str]) -> LanguageModel:
    """Estimate a bigram model with absolute discounting, ignoring words outside `words`."""
    unigram_counts, bigram_counts = Counter(dict.fromkeys(words, 1)), Counter[NGram]()
    for sentence in sentences:
        unigram_counts.update(word for word in sentence if word in words)
        bigram_counts.update(
            (previous, word)
            for previous, word in pairwise([SENTENCE_START, *sentence])
            if word in words and (previous in words or previous == SENTENCE_START)
        )
    history_counts, successor_counts = Counter[str](), Counter[str]()
    for (previous, _), count in bigram_counts.items():
        history_counts[previous] += count
        successor_counts[previous] += 1
    total_count = unigram_counts.total()
    costs: dict[NGram, float] = {
        (word,): math.log(total_count / count) for word, count in unigram_counts.items()
    }
    # Bigrams are not interpolated with unigrams, because the decoder adds the back-off path.
    for bigram, count in bigram_counts.items():
        costs[bigram] = math.log(history_counts[bigram[0]] / (count - ABSOLUTE_DISCOUNT))
    backoff_costs: dict[NGram, float] = {
        (word,): math.log(history_counts[word] / ABSOLUTE_DISCOUNT / count)
        for word, count in successor_counts.items()
    }
    return LanguageModel(costs, backoff_costs)


def _parse_arpa(
    lines: Iterable[str], words: Collection[str], split_words: _WordSplitter, filename: str
) -> LanguageModel:
    @lru_cache(1 << 20)
    def normalize_word(word: str) -> str:
        """Return the vocabulary's form of `word`, or "" if it has none."""
        if word.startswith("<"):
            return word if word == SENTENCE_START else ""
        normalized = "".join(split_words(word))
        return normalized if normalized in words else ""

    costs: dict[NGram, float] = {}
    backoff_costs: dict[NGram, float] = {}
    for raw_ngram, cost, backoff_cost in _iter_arpa_entries(lines, filename):
        ngram = tuple(map(normalize_word, raw_ngram))
        if all(ngram) and cost <= costs.get(ngram, math.inf):
            if ngram[-1] != SENTENCE_START:
                costs[ngram] = cost
            if backoff_cost:
                backoff_costs[ngram] = backoff_cost
    if not costs:
        raise EarmarkError(f"{filename} has none of the vocabulary's words")
    max_unigram_cost = max((cost for ngram, cost in costs.items() if len(ngram) == 1), default=0)
    if absent_words := [word for word in words if (word,) not in costs]:
        logger.info(
            "%d words are not in %s, and get its lowest unigram probability.",
            len(absent_words),
            filename,
        )
    return LanguageModel(
        costs | {(word,): max_unigram_cost for word in absent_words}, backoff_costs
    )


def _iter_arpa_entries(lines: Iterable[str], filename: str) -> Iterator[tuple[NGram, float, float]]:
    """Yield each n-gram with its cost and its back-off cost."""
    order = 0
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if line == "\\end\\":
            return
        if section := line[:1] == "\\" and re.fullmatch(r"\\(\d+)-grams:", line):
            order = int(section[1])
        elif order and line:
            log_probability, *fields = line.split()
            try:
                log_values = log_probability, *(fields[order:] or ["0"])
                cost, backoff_cost = (-math.log(10) * float(value) for value in log_values)
                if len(fields) < order or math.isnan(cost + backoff_cost):
                    raise ValueError
            except ValueError:
                raise EarmarkError(
                    f"{filename}, line {line_number}: invalid {order}-gram"
                ) from None
            yield tuple(fields[:order]), min(cost, MAX_COST), min(backoff_cost, MAX_COST)
    raise EarmarkError(f"{filename} is truncated: it has no \\end\\")


def _prune_ngrams(model: LanguageModel) -> LanguageModel:
    """Keep the `MAX_NGRAM_COUNT` n-grams of highest joint probability, and all unigrams."""
    ngrams = [ngram for ngram in model.costs if len(ngram) > 1]
    if len(ngrams) <= MAX_NGRAM_COUNT:
        return model
    logger.info("Using the most probable %d of %d n-grams.", MAX_NGRAM_COUNT, len(ngrams))

    def compute_joint_cost(ngram: NGram) -> float:
        return sum(model.costs.get(ngram[: index + 1], 0) for index in range(len(ngram)))

    kept_ngrams = set(nsmallest(MAX_NGRAM_COUNT, ngrams, compute_joint_cost))
    costs = {
        ngram: cost
        for ngram, cost in model.costs.items()
        if len(ngram) == 1 or ngram in kept_ngrams
    }
    return LanguageModel(costs, model.backoff_costs)
