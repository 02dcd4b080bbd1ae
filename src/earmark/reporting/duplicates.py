"""Finds the recordings of a site that contain the same audio.

Two recordings do so if one is a copy of the other's whole file, or if they are from one recorder
and their clock intervals overlap. A file without a clock time is a channel or a piece of another if
its name and its events agree with that file's. Two recorders on the same schedule are not
duplicates.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from earmark.audio.fingerprint import is_sampled_digest
from earmark.datasets.sites import SiteResolver
from earmark.reporting.alignment import Alignment, align_candidates
from earmark.storage.records import RecordingResult
from earmark.storage.results import ResultsDatabase

CLOCK_RESOLUTION_S = 1.0  # file names have whole seconds, so consecutive files may seem to overlap
_MAX_CODEC_PADDING_S = 0.25  # the difference in duration between two encodings of a file
_MAX_PROBABILITY_DIFFERENCE = 0.5  # between two encodings of a file, for any label
_CHANNEL_SUFFIX_PATTERN = re.compile(r"[-_. ]+(?:[LR]|left|right|ch(?:annel)?[-_ ]?\d+)$", re.I)
_CHANNEL_INDEX_PATTERN = re.compile(r"(?P<stem>.*[-_.])[01]")  # may also be a file's index


class GroupPosition(NamedTuple):
    """A recording's position in a group of recordings that share audio."""

    group_id: int
    start_s: float  # on a time axis that is common to the group


@dataclass(eq=False, slots=True)
class _Node:
    """The identifying fields of a recording, as a node of a union-find forest."""

    recording_id: int
    path: str
    content_id: Hashable
    duration_s: float
    start: datetime | None
    probabilities_hash: int
    deployment: str
    serial: str  # at a root, that of any recording in its tree
    start_s: float = 0.0
    parent: _Node | None = None

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    @property
    def stem(self) -> str:
        return os.path.splitext(os.path.basename(self.path))[0]

    def find_root(self) -> _Node:
        root = self
        while root.parent:
            root = root.parent
        return root

    def merge_group(self, other: _Node) -> bool:
        """Attach this node's tree to that of `other`, unless their serial numbers differ."""
        root, other_root = self.find_root(), other.find_root()
        if root.serial and other_root.serial and root.serial != other_root.serial:
            return False
        if root is not other_root:
            root.parent, other_root.serial = other_root, other_root.serial or root.serial
        return True


type _CopyTest = Callable[[ResultsDatabase, _Node, _Node], bool]


def find_duplicates(
    results: ResultsDatabase, get_site: SiteResolver, get_deployment: SiteResolver
) -> dict[int | None, GroupPosition]:
    """Return the position of each recording that shares audio with another, by recording ID.

    Args:
        results: The results database.
        get_site: Only recordings of one site are compared.
        get_deployment: Identifies the recorder of a recording that has no serial number.
    """
    nodes_by_site: defaultdict[str, list[_Node]] = defaultdict(list)
    for recording in results.iter_analyzed_recordings():
        assert recording.id is not None
        node = _Node(
            recording.id,
            recording.path,
            get_content_id(recording),
            recording.duration_s,
            recording.start,
            hash(recording.probabilities.tobytes()),
            get_deployment(recording),
            recording.recorder,
        )
        nodes_by_site[get_site(recording)].append(node)
    positions: dict[int | None, GroupPosition] = {}
    for nodes in nodes_by_site.values():
        _assign_start_times(nodes)
        _join_file_copies(results, nodes)
        dated_nodes = sorted((n for n in nodes if n.start), key=lambda n: (n.start_s, -n.end_s))
        _join_overlapping((node for node in dated_nodes if node.serial), lambda node: node.serial)
        _join_overlapping(dated_nodes, lambda node: node.deployment)
        _join_undated_pieces(results, nodes)
        for node in (node for node in nodes if node.parent):
            root = node.find_root()
            for member in node, root:
                positions[member.recording_id] = GroupPosition(root.recording_id, member.start_s)
    return positions


def get_content_id(recording: RecordingResult) -> Hashable:
    """Return a value that is equal only for files with the same content."""
    if is_sampled_digest(recording.digest):  # covers only 8 KiB of the file
        return recording.digest, hash(recording.probabilities.tobytes())
    return recording.digest or recording.id


def _assign_start_times(nodes: Sequence[_Node]) -> None:
    """Set `start_s` to the Unix time or, if any clock time is naive, to the wall-clock time.

    A copy often loses the metadata that has the time zone, and keeps only the time in its name.
    """
    use_wall_clock = any(node.start and not node.start.tzinfo for node in nodes)
    for node in nodes:
        if node.start:
            start = node.start.replace(tzinfo=UTC) if use_wall_clock else node.start
            node.start_s = start.timestamp()


def _join_file_copies(results: ResultsDatabase, nodes: Iterable[_Node]) -> None:
    """Join each copy of a whole file to its original, and give it the original's `start_s`."""
    nodes = sorted(nodes, key=lambda node: not node.start)  # a dated file is the original
    originals: dict[Hashable, _Node] = {}
    stems = {node.stem for node in nodes}
    for node in nodes:
        for key, is_copy in _iter_copy_keys(node, stems):
            original = originals.setdefault(key, node)
            if (
                original is not node
                and _has_same_interval(node, original)
                and is_copy(results, node, original)
            ):
                node.merge_group(original)
        originals.setdefault(("content", node.content_id, None), node)  # for an undated copy
    starts_s: dict[_Node, float] = {}
    for node in nodes:
        node.start_s = starts_s.setdefault(node.find_root(), node.start_s)


def _iter_copy_keys(node: _Node, stems: Container[str]) -> Iterator[tuple[Hashable, _CopyTest]]:
    """Yield each key that a copy has in common with the file, and the test that it must pass."""
    yield ("content", node.content_id, node.start_s if node.start else None), _accept_copy
    # Equal samples give equal probabilities.
    yield ("lossless", node.stem, node.probabilities_hash), _accept_copy
    directory, extension = os.path.dirname(node.path), os.path.splitext(node.path)[1]
    parent, directory_name = os.path.split(directory)
    if directory_name.casefold() == extension[1:].casefold():
        directory = parent
    yield ("format", directory, node.stem), _has_similar_probabilities
    if node.start:  # other copies are found by their clock times
        return
    if _CHANNEL_SUFFIX_PATTERN.search(node.stem):
        yield ("channel", directory, _CHANNEL_SUFFIX_PATTERN.sub("", node.stem)), _accept_copy
    match = _CHANNEL_INDEX_PATTERN.fullmatch(node.stem)
    stem = match["stem"] if match and f"{match['stem']}2" not in stems else node.stem
    yield ("events", node.deployment, stem), _has_same_events


def _accept_copy(results: ResultsDatabase, node: _Node, other: _Node) -> bool:
    return True


def _has_similar_probabilities(results: ResultsDatabase, node: _Node, other: _Node) -> bool:
    first, second = (results.get_recording(n.recording_id).probabilities for n in (node, other))
    return not np.any(np.abs(first - second) > _MAX_PROBABILITY_DIFFERENCE)


def _has_same_events(results: ResultsDatabase, node: _Node, other: _Node) -> bool:
    return _align_nodes(results, node, other).is_match()


def _align_nodes(results: ResultsDatabase, piece: _Node, whole: _Node) -> Alignment:
    candidates, reference_candidates = (
        results.list_candidates(results.get_recording(n.recording_id)) for n in (piece, whole)
    )
    max_shift_s = max(whole.duration_s - piece.duration_s, 0)
    return align_candidates(candidates, reference_candidates, 0, max_shift_s)


def _has_same_interval(node: _Node, other: _Node) -> bool:
    """Return False if the durations or the clock times contradict each other."""
    if abs(node.duration_s - other.duration_s) > _MAX_CODEC_PADDING_S:
        return False
    # A naive and an aware time may be in different zones, and are therefore not compared.
    start, other_start = node.start, other.start
    return not (
        start
        and other_start
        and bool(start.tzinfo) == bool(other_start.tzinfo)
        and abs((start - other_start).total_seconds()) > CLOCK_RESOLUTION_S
    )


def _join_undated_pieces(results: ResultsDatabase, nodes: Sequence[_Node]) -> None:
    """Join each undated file whose stem extends another's, and whose events occur in that file."""
    originals = {(node.deployment, node.stem): node for node in nodes}
    trees: defaultdict[_Node, list[_Node]] = defaultdict(list)
    for node in nodes:
        trees[node.find_root()].append(node)
    # By stem length, so that an original has its final position before its pieces are aligned.
    for copies in sorted(trees.values(), key=lambda copies: len(copies[0].stem)):
        if any(node.start for node in copies):
            continue
        piece = copies[0]
        stems = [piece.stem[: match.start()] for match in re.finditer(r"[\W_]+", piece.stem)]
        for stem in reversed(stems):
            whole = originals.get((piece.deployment, stem))
            if not whole or piece.duration_s > whole.duration_s + _MAX_CODEC_PADDING_S:
                continue
            alignment = _align_nodes(results, piece, whole)
            if (
                alignment.is_match()
                and piece.find_root() is not whole.find_root()
                and piece.merge_group(whole)
            ):
                for node in copies:
                    node.start_s = whole.start_s + alignment.shift_s
                break


def _join_overlapping(nodes: Iterable[_Node], get_key: Callable[[_Node], str]) -> None:
    """Join the nodes that have equal keys and overlap. `nodes` must be sorted by `start_s`."""
    latest_nodes: defaultdict[str, dict[str, _Node]] = defaultdict(dict)  # by key, then by serial
    for node in nodes:
        latest_by_serial = latest_nodes[get_key(node)]
        for latest in latest_by_serial.values():
            if latest.end_s >= min(node.end_s, node.start_s + CLOCK_RESOLUTION_S):
                node.merge_group(latest)
        if node.end_s > latest_by_serial.setdefault(node.serial, node).end_s:
            latest_by_serial[node.serial] = node
