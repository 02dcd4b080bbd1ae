"""Runs the constrained and unconstrained recognizers, and measures their disagreement."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import entr, rel_entr, softmax

from earmark.utils.arrays import find_true_runs
from earmark.utils.types import FloatArray, IntArray
from earmark.words.decoding_graph import LANGUAGE_MODEL_WEIGHT, build_decoding_graph
from earmark.words.language_model import SENTENCE_START, LanguageModel
from earmark.words.lattice import decode_lattice
from earmark.words.lexicon import Lexicon
from earmark.words.tokens import Alphabet

LOG_POSTERIOR_FLOOR = -8.0  # a floor, so that any word can be aligned with any audio
CERTAIN_BLANK_POSTERIOR = 0.999
MAX_CERTAIN_BLANK_FRAMES = 2  # longer runs of certain blanks are truncated before decoding
MAX_UTTERANCE_FRAMES = 1500
MAX_HISTORY_WORD_COUNT = 4


@dataclass(frozen=True, eq=False)
class RecognizedWord:
    """A word with its OOV measures, each of which is higher for a more likely OOV word."""

    onset_s: float
    offset_s: float
    text: str  # from the constrained recognizer; empty if that emitted no word here
    greedy_text: str  # the unconstrained recognizer's words that overlap this word
    greedy_start_frame: int  # the frame at which `greedy_text` starts
    cmax: float  # 1 minus the word's lattice posterior
    kl_divergence: float  # from the unconstrained to the constrained token posteriors
    log_ratio: float  # ln(Qg / Q)
    posterior_features: FloatArray  # see `_summarize_posteriors`


class Recognizer:
    def __init__(self, alphabet: Alphabet, lexicon: Lexicon, language_model: LanguageModel) -> None:
        self._alphabet, self._language_model = alphabet, language_model
        self._vocabulary = list(lexicon.spellings)
        self._graph = build_decoding_graph(alphabet, lexicon.spellings, language_model)

    def iter_words(
        self, blocks: Iterable[FloatArray], frame_step_s: float
    ) -> Iterator[RecognizedWord]:
        """Yield the words in consecutive `blocks` of log posteriors, of shape (frames, tokens)."""
        first_frame = 0
        for utterance in _split_utterances(blocks, self._alphabet):
            frame_indices, log_posteriors = self._drop_certain_blanks(utterance)
            yield from self._decode_words(log_posteriors, first_frame + frame_indices, frame_step_s)
            first_frame += len(utterance)

    def _decode_words(
        self, log_posteriors: FloatArray, frame_indices: IntArray, frame_step_s: float
    ) -> Iterator[RecognizedWord]:
        """Decode one utterance. `frame_indices` has each row's frame in the recording."""
        blank_id = self._alphabet.blank_id
        lattice = decode_lattice(self._graph, log_posteriors)
        best_token_ids, greedy_token_ids = lattice.best_token_ids, log_posteriors.argmax(axis=1)
        end_frames = lattice.frame_indices[lattice.best_word_arcs]
        texts = [self._vocabulary[word_id] for word_id in lattice.word_ids[lattice.best_word_arcs]]
        spans = self._trim_silence(best_token_ids, pairwise([0, *end_frames]))
        greedy_spans = self._extend_to_greedy_words(spans, greedy_token_ids)
        cmax = 1 - lattice.compute_word_posteriors(spans)
        context_costs = self._compute_context_costs(texts)

        # Words that only the unconstrained recognizer emits get a row too, with an empty text.
        skipped_spans = self._find_skipped_words(greedy_spans, greedy_token_ids)
        skipped_count = len(skipped_spans)
        order = np.argsort(np.append(spans[:, 0], skipped_spans[:, 0]), kind="stable")
        texts += [""] * skipped_count
        spans = np.vstack([spans, skipped_spans])[order]
        greedy_spans = np.vstack([greedy_spans, skipped_spans])[order]
        cmax = np.append(cmax, np.ones(skipped_count))[order]
        context_costs = np.append(context_costs, np.zeros(skipped_count))[order]

        acoustic_posteriors = softmax(log_posteriors, axis=1)
        lattice_posteriors = lattice.compute_token_posteriors(log_posteriors.shape)
        # If the best path ends inside a word, that partial word counts as blanks.
        tail = slice(end_frames.max(initial=0), None)
        if not np.isin(best_token_ids[tail], self._alphabet.silent_ids).all():
            best_token_ids[tail] = blank_id
            lattice_posteriors[tail] = np.arange(log_posteriors.shape[1]) == blank_id
        divergences = rel_entr(
            acoustic_posteriors, lattice_posteriors + np.exp(LOG_POSTERIOR_FLOOR)
        )
        best_log_posteriors = log_posteriors[np.arange(len(best_token_ids)), best_token_ids]
        frame_measures = np.column_stack(
            [divergences.sum(axis=1).clip(min=0), log_posteriors.max(axis=1) - best_log_posteriors]
        )
        kl_divergences, acoustic_costs = _sum_over_spans(frame_measures, greedy_spans).T
        log_ratios = acoustic_costs + LANGUAGE_MODEL_WEIGHT * context_costs
        features = _summarize_posteriors(
            acoustic_posteriors, lattice_posteriors, greedy_spans, blank_id
        )
        for index, ((start, stop), (greedy_start, greedy_stop)) in enumerate(
            zip(spans, greedy_spans, strict=True)
        ):
            yield RecognizedWord(
                onset_s=frame_indices[start] * frame_step_s,
                offset_s=(frame_indices[stop - 1] + 1) * frame_step_s,
                text=texts[order[index]],
                greedy_text=self._decode_greedy(greedy_token_ids[greedy_start:greedy_stop]),
                greedy_start_frame=frame_indices[greedy_start],
                cmax=cmax[index],
                kl_divergence=kl_divergences[index],
                log_ratio=log_ratios[index],
                posterior_features=features[index],
            )

    def _drop_certain_blanks(self, log_posteriors: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return the indices and floored values of the frames to decode.

        A final silent frame is appended, in which the last word can end.
        """
        is_kept = np.ones(len(log_posteriors), bool)
        is_blank = log_posteriors[:, self._alphabet.blank_id] > np.log(CERTAIN_BLANK_POSTERIOR)
        for start, stop in find_true_runs(is_blank):
            is_kept[start + MAX_CERTAIN_BLANK_FRAMES : stop] = False
        final_frame = np.full(log_posteriors.shape[1], LOG_POSTERIOR_FLOOR)
        final_frame[self._alphabet.silent_ids] = 0
        frames = np.vstack([log_posteriors[is_kept].clip(min=LOG_POSTERIOR_FLOOR), final_frame])
        return np.append(np.flatnonzero(is_kept), len(is_kept) - 1), frames

    def _compute_context_costs(self, texts: list[str]) -> FloatArray:
        """Return ln(p(w) / p(w | L)) for each word: the negative logarithm of eq. 6."""
        sentence, compute_cost = [SENTENCE_START, *texts], self._language_model.compute_cost
        costs = []
        for index, text in enumerate(texts, 1):
            history = tuple(sentence[max(index - MAX_HISTORY_WORD_COUNT, 0) : index])
            costs.append(compute_cost(history, text) - compute_cost((), text))
        return np.array(costs)

    def _trim_silence(self, token_ids: IntArray, spans: Iterable[tuple[int, int]]) -> IntArray:
        """Return each (start, stop) of `spans`, narrowed to its first and last non-silent frame."""
        trimmed_spans = []
        for start, stop in spans:
            is_silent = np.isin(token_ids[start:stop], self._alphabet.silent_ids)
            frames = start + np.flatnonzero(~is_silent)
            trimmed_spans.append((frames[0], frames[-1] + 1))
        return np.array(trimmed_spans, int).reshape(-1, 2)

    def _extend_to_greedy_words(self, spans: IntArray, greedy_token_ids: IntArray) -> IntArray:
        """Extend `spans` to the spaces in `greedy_token_ids` or, for phones, to the next word."""
        if self._alphabet.space_id is None:
            return np.column_stack([spans[:, 0], np.append(spans[:, 0], len(greedy_token_ids))[1:]])
        space_frames = np.flatnonzero(greedy_token_ids == self._alphabet.space_id)
        boundaries = np.concatenate([[-1], space_frames, [len(greedy_token_ids)]])
        starts = boundaries[boundaries.searchsorted(spans[:, 0], "right") - 1] + 1
        stops = boundaries[boundaries.searchsorted(spans[:, 1] - 1)]
        return np.column_stack([np.minimum(starts, spans[:, 0]), np.maximum(stops, spans[:, 1])])

    def _find_skipped_words(self, covered_spans: IntArray, greedy_token_ids: IntArray) -> IntArray:
        """Return the spans of the unconstrained recognizer's words outside `covered_spans`."""
        is_uncovered = greedy_token_ids != self._alphabet.space_id
        for start, stop in covered_spans:
            is_uncovered[start:stop] = False
        spans = [
            (start, stop)
            for start, stop in find_true_runs(is_uncovered)
            if (greedy_token_ids[start:stop] != self._alphabet.blank_id).any()
        ]
        return self._trim_silence(greedy_token_ids, spans)

    def _decode_greedy(self, token_ids: IntArray) -> str:
        """Return the text of one token per frame, with repeats collapsed and blanks removed."""
        token_ids = token_ids[np.diff(token_ids, prepend=-1) != 0]
        spellings = np.split(token_ids, np.flatnonzero(token_ids == self._alphabet.space_id))
        words = (self._alphabet.decode_spelling(spelling.tolist()) for spelling in spellings)
        return " ".join(filter(None, words))


def _summarize_posteriors(
    acoustic_posteriors: FloatArray, lattice_posteriors: FloatArray, spans: IntArray, blank_id: int
) -> FloatArray:
    """Return a log-compressed feature vector for each of `spans`.

    The vector holds the positive and negative posterior differences by token, and then, for the
    word and both its neighbors: the two entropies, the non-blank duration and the total difference.
    """
    differences = acoustic_posteriors - lattice_posteriors
    totals = (
        entr(acoustic_posteriors).sum(1),
        entr(lattice_posteriors).sum(1),
        1 - acoustic_posteriors[:, blank_id],
        np.abs(differences).sum(1),
    )
    frame_features = np.column_stack([differences.clip(min=0), (-differences).clip(min=0), *totals])
    word_features = _sum_over_spans(frame_features, spans)
    padded_totals = np.pad(word_features[:, -len(totals) :], ((1, 1), (0, 0)))
    features: FloatArray = np.log1p(
        np.hstack([word_features, padded_totals[:-2], padded_totals[2:]])
    )
    return features.astype(np.float32)


def _sum_over_spans(frames: FloatArray, spans: IntArray) -> FloatArray:
    cumulative = np.vstack([np.zeros(frames.shape[1]), frames.cumsum(axis=0)])
    sums: FloatArray = (cumulative[spans[:, 1]] - cumulative[spans[:, 0]]).clip(min=0)
    return sums


def _split_utterances(blocks: Iterable[FloatArray], alphabet: Alphabet) -> Iterator[FloatArray]:
    """Regroup the frames into utterances of up to `MAX_UTTERANCE_FRAMES`, at the longest pauses."""
    min_frames = MAX_UTTERANCE_FRAMES // 3
    buffer = np.empty((0, len(alphabet.tokens)), np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) > MAX_UTTERANCE_FRAMES:
            token_ids = buffer[min_frames:MAX_UTTERANCE_FRAMES].argmax(axis=1)
            pauses = find_true_runs(np.isin(token_ids, alphabet.silent_ids))
            pause_end = pauses[np.diff(pauses).argmax(), 1] if len(pauses) else len(token_ids)
            yield buffer[: min_frames + pause_end]
            buffer = buffer[min_frames + pause_end :]
    if len(buffer):
        yield buffer
