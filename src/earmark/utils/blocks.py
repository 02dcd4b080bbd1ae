"""Splits a stream of rows into overlapping blocks, to process it in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from earmark.utils.types import FloatArray


@dataclass(frozen=True)
class Block:
    """Rows `start` to `stop` of a stream. `padded` includes the left and right context."""

    padded: FloatArray
    start: int
    stop: int
    left_context: int  # the number of rows in `padded` before `start`

    @property
    def right_context(self) -> int:
        """The number of rows in `padded` after `stop`; 0 at the end of the stream."""
        return len(self.padded) - self.left_context - (self.stop - self.start)

    def trim_context[Scalar: np.generic](self, rows: NDArray[Scalar]) -> NDArray[Scalar]:
        """Remove the context from `rows`, which must be aligned with `padded`."""
        return rows[self.left_context : self.left_context + self.stop - self.start]


def iter_overlapping_blocks(
    chunks: Iterable[FloatArray], block_size: int, left_context: int, right_context: int
) -> Iterator[Block]:
    """Regroup `chunks` into blocks of `block_size` rows, with as much context as the stream has."""
    buffer: list[FloatArray] = []
    buffer_start = start = row_count = 0

    def pop_block() -> Block:
        nonlocal buffer, buffer_start, start
        rows = np.concatenate(buffer) if len(buffer) > 1 else buffer[0]
        stop = min(start + block_size, row_count)
        padded = rows[: stop + right_context - buffer_start]
        block = Block(padded, start, stop, start - buffer_start)
        next_buffer_start = max(stop - left_context, 0)
        buffer = [rows[next_buffer_start - buffer_start :]]
        buffer_start, start = next_buffer_start, stop
        return block

    for chunk in chunks:
        buffer.append(chunk)
        row_count += len(chunk)
        while row_count >= start + block_size + right_context:
            yield pop_block()
    while start < row_count:
        yield pop_block()


def tee_blocks(blocks: Iterable[FloatArray]) -> tuple[Iterator[FloatArray], Iterator[FloatArray]]:
    """Return two iterators over `blocks`. `itertools.tee` would retain dozens of used blocks."""
    source = iter(blocks)

    def iter_branch(queue: deque[FloatArray], other: deque[FloatArray]) -> Iterator[FloatArray]:
        while True:
            if not queue:
                if (block := next(source, None)) is None:
                    return
                queue.append(block)
                other.append(block)
            yield queue.popleft()

    first_queue, second_queue = deque[FloatArray](), deque[FloatArray]()
    return iter_branch(first_queue, second_queue), iter_branch(second_queue, first_queue)
