"""Lattice decoding, and the posteriors of the lattice's arcs."""

from dataclasses import dataclass

import kaldi_decoder
import kaldifst
import numpy as np
from scipy.sparse import csc_array, eye_array
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu

from earmark.utils.types import BoolArray, FloatArray, IntArray

BEAM, LATTICE_BEAM = 10.0, 6.0  # in nats; decoding time grows steeply with `BEAM`


@dataclass(frozen=True, eq=False)
class Lattice:
    """The paths within `LATTICE_BEAM` of the best, as per-arc arrays. An ID of -1 is epsilon."""

    frame_indices: IntArray  # the number of frames consumed before the arc
    token_ids: IntArray
    word_ids: IntArray
    posteriors: FloatArray
    best_path: IntArray  # arc indices, in order

    @property
    def best_word_arcs(self) -> IntArray:
        """The arcs of the best path that emit a word."""
        return self.best_path[self.word_ids[self.best_path] >= 0]

    @property
    def best_token_ids(self) -> IntArray:
        """The best path's token in each frame."""
        token_ids = self.token_ids[self.best_path]
        return token_ids[token_ids >= 0]

    def compute_token_posteriors(self, shape: tuple[int, ...]) -> FloatArray:
        """Return each token's posterior in each frame, in an array of `shape` (frames, tokens)."""
        posteriors, emits_token = np.zeros(shape), self.token_ids >= 0
        indices = self.frame_indices[emits_token], self.token_ids[emits_token]
        np.add.at(posteriors, indices, self.posteriors[emits_token])
        return posteriors.clip(0, 1)

    def compute_word_posteriors(self, word_frames: IntArray) -> FloatArray:
        """Return each best-path word's Cmax: the total posterior of time-aligned arcs of that word.

        `word_frames` has a (start, stop) row for each best-path word.
        """
        arcs, best_arcs = np.flatnonzero(self.word_ids >= 0), self.best_word_arcs
        end_frames = self.frame_indices[arcs]
        next_end_frames = np.append(self.frame_indices[best_arcs], np.inf)[1:]
        is_same_word = self.word_ids[arcs] == self.word_ids[best_arcs, None]
        midpoints = word_frames.mean(axis=1, keepdims=True)
        is_aligned = (end_frames > midpoints) & (end_frames < next_end_frames[:, None])
        posteriors: FloatArray = ((is_same_word & is_aligned) @ self.posteriors[arcs]).clip(0, 1)
        return posteriors


def decode_lattice(graph: kaldifst.StdVectorFst, log_posteriors: FloatArray) -> Lattice:
    """Decode acoustic `log_posteriors` of shape (frames, tokens) with a beam search."""
    config = kaldi_decoder.LatticeSimpleDecoderConfig(BEAM, LATTICE_BEAM)
    decoder = kaldi_decoder.LatticeSimpleDecoder(graph, config)
    decoder.decode(kaldi_decoder.DecodableCtc(np.ascontiguousarray(log_posteriors, np.float32)))
    _, raw_lattice = decoder.get_raw_lattice()
    lines = raw_lattice.to_str(show_weight_one=True, fst_field_separator=",").splitlines()

    def parse_rows(field_count: int) -> FloatArray:
        rows = [line for line in lines if line.count(",") == field_count - 1]
        return np.loadtxt(rows, delimiter=",", ndmin=2)

    # An arc is: source, target, token, word, graph cost, acoustic cost. A final state has 3 fields.
    arcs, final_states = parse_rows(6), parse_rows(3)
    super_final_state = max(arcs[:, 1].max(), final_states[:, 0].max()) + 1
    arcs = np.vstack([arcs, np.insert(final_states, [1, 1, 1], [super_final_state, 0, 0], axis=1)])
    sources, targets, token_labels, word_labels = arcs[:, :4].astype(np.int32).T
    frame_indices, posteriors, best_path = _run_forward_backward(
        sources, targets, token_labels > 0, arcs[:, 4:].sum(1)
    )
    return Lattice(frame_indices, token_labels - 1, word_labels - 1, posteriors, best_path)


def _run_forward_backward(
    sources: IntArray, targets: IntArray, consumes_frame: BoolArray, costs: FloatArray
) -> tuple[IntArray, FloatArray, IntArray]:
    """Return each arc's frame and posterior, and the arcs of the best path.

    Paths run from the first arc's source to the last arc's target. The sums over all paths are the
    solutions of two sparse triangular systems.
    """
    start, end, state_count = sources[0], targets[-1], targets[-1] + 1
    order = np.lexsort((costs, targets, sources))
    arc_keys = (sources.astype(int) * state_count + targets)[order]
    unique_keys, first_indices = np.unique(arc_keys, return_index=True)
    cheapest_arcs = order[first_indices]  # one for each pair of states

    def build_matrix(values: FloatArray, arcs: IntArray | slice = slice(None)) -> csc_array:
        return csc_array((values[arcs], (sources[arcs], targets[arcs])), (state_count, state_count))

    state_frames = dijkstra(build_matrix(consumes_frame + 1e-9, cheapest_arcs), indices=start)
    best_costs, predecessors = dijkstra(
        build_matrix(costs.clip(min=1e-9), cheapest_arcs), indices=start, return_predecessors=True
    )
    # Weights are relative to the best path to each state, which prevents underflow.
    weights = np.exp(best_costs[targets] - best_costs[sources] - costs)
    system = csc_array(eye_array(state_count) - build_matrix(weights))
    factors = splu(system, "NATURAL", diag_pivot_thresh=0)
    forward = factors.solve(np.eye(1, state_count, start)[0], "T")
    backward = factors.solve(np.eye(1, state_count, end)[0])
    posteriors = forward[sources] * weights * backward[targets] / backward[start]

    states = [int(end)]
    while states[-1] != start:
        states.append(int(predecessors[states[-1]]))
    states.reverse()
    path_keys = np.multiply(states[:-1], state_count) + states[1:]
    best_path = cheapest_arcs[unique_keys.searchsorted(path_keys)]
    return state_frames[sources].round().astype(int), posteriors, best_path
