"""The constrained recognizer's decoding graph: a weighted FST from frame tokens to words.

Arcs are built in OpenFst's text format: source, target, input label, output label, cost. A label is
an ID plus 1, because 0 is epsilon.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import kaldifst

from earmark.words.language_model import SENTENCE_START, LanguageModel, NGram
from earmark.words.tokens import Alphabet, Spelling

MAX_BACKOFF_COST = 4.0  # in nats; with more, a clearly spoken word could fall outside the beam
LANGUAGE_MODEL_WEIGHT = 0.5  # relative to the acoustic model


def build_decoding_graph(
    alphabet: Alphabet, spellings: Mapping[str, Sequence[Spelling]], language_model: LanguageModel
) -> kaldifst.StdVectorFst:
    """Return the graph. It emits a word after that word's frames, just before the next token."""
    topology = kaldifst.compile("".join(_iter_ctc_topology_arcs(alphabet)))
    lexicon = kaldifst.compile("".join(_iter_prefix_tree_arcs(alphabet, spellings, language_model)))
    kaldifst.arcsort(lexicon, sort_type="ilabel")
    kaldifst.arcsort(topology, sort_type="olabel")
    return kaldifst.compose(topology, lexicon)


def _iter_ctc_topology_arcs(alphabet: Alphabet) -> Iterator[str]:
    """Yield an FST that collapses repeated tokens and removes blanks. A state is the last token."""
    blank_id = alphabet.blank_id
    emitting_ids = [i for i, token in enumerate(alphabet.tokens) if token or i == alphabet.space_id]
    for previous_id in blank_id, *emitting_ids:
        for token_id in blank_id, *emitting_ids:
            output_label = 0 if token_id in (previous_id, blank_id) else token_id + 1
            yield f"{previous_id} {token_id} {token_id + 1} {output_label}\n"
        yield f"{previous_id}\n"


def _iter_prefix_tree_arcs(
    alphabet: Alphabet, spellings: Mapping[str, Sequence[Spelling]], language_model: LanguageModel
) -> Iterator[str]:
    """Yield an FST with, for each n-gram history, a prefix tree of the words that follow it.

    Each branch carries the cost of its cheapest word (language model look-ahead), which lets the
    beam prune earlier.
    """
    word_labels = dict(zip(spellings, count(1)))
    delimiter_ids = () if alphabet.space_id is None else (alphabet.space_id,)
    successors: dict[NGram, list[tuple[float, str]]] = {(SENTENCE_START,): [], (): []}
    for ngram, cost in language_model.costs.items():
        successors.setdefault(ngram[:-1], []).append((LANGUAGE_MODEL_WEIGHT * cost, ngram[-1]))
    root_states, new_states = dict(zip(successors, count())), count(len(successors))

    def find_root_state(history: NGram) -> int:
        return root_states[history] if history in root_states else find_root_state(history[1:])

    for history, root in root_states.items():
        if history:
            backoff_cost = LANGUAGE_MODEL_WEIGHT * language_model.backoff_costs.get(history, 0)
            backoff_state = find_root_state(history[1:])
            yield f"{root} {backoff_state} 0 0 {min(backoff_cost, MAX_BACKOFF_COST):.3f}\n"
        else:
            yield from (f"{root} {root} {token_id + 1} 0\n" for token_id in delimiter_ids)
            yield f"{root}\n"
        children: dict[tuple[int, int], tuple[int, float]] = {}  # (state, token) -> (state, cost)
        for cost, word in sorted(successors[history]):
            for spelling in spellings[word]:
                state, path_cost = root, 0.0
                for token_id in (*spelling, *delimiter_ids):
                    if (state, token_id) not in children:
                        child = next(new_states)
                        children[state, token_id] = child, cost
                        yield f"{state} {child} {token_id + 1} 0 {cost - path_cost:.3f}\n"
                    state, path_cost = children[state, token_id]
                next_root = find_root_state((*history, word))
                yield f"{state} {next_root} 0 {word_labels[word]} {cost - path_cost:.3f}\n"
