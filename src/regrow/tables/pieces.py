"""Cutting a stream of text into runs of whole rows, which can be parsed side by side."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from regrow.tables import limits

PIECE_BYTES = 2**23
_LINES_IN_A_CELL = 1000


class Piece(NamedTuple):
    r"""Whole lines of UTF-8, with the numbers of the first and of the one after the last.

    >>> Piece(b"a\nb\nc\n", 1, 4).from_line(3)
    Piece(content=b'c\n', start=3, stop=4)
    """

    content: bytes
    start: int
    stop: int

    def from_line(self, line: int) -> "Piece":
        return Piece(self.content.split(b"\n", line - self.start)[-1], line, self.stop)


def count(content: bytes, character: bytes) -> int:
    """Like `bytes.count`, but faster and without holding the GIL."""
    return (
        int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(character)))
        if character in content
        else 0
    )


def pieces_of(stream: BinaryIO, whole: bool) -> Iterator[Piece]:
    """Pieces whose lines all end in a line feed. Only a `whole` read has its size limited."""
    line, size, rest = 1, 0, b""
    fresh = _read(stream)
    while fresh:
        size += len(fresh)
        if whole:
            limits.check_unpacked_size(size)
        content, fresh = rest + fresh, _read(stream)
        if not fresh and not content.endswith(b"\n"):
            limits.check_line_length(len(content) - content.rfind(b"\n"))
            content += b"\n"
        end = _end_of_last_row(content) if fresh else len(content)
        content, rest = content[:end], content[end:]
        limits.check_line_length(len(rest) - rest.rfind(b"\n"))
        if content:
            piece = Piece(content, line, line + count(content, b"\n"))
            yield piece
            line = piece.stop


def _read(stream: BinaryIO) -> bytes:
    content = stream.read(PIECE_BYTES)
    if content.endswith(b"\r"):
        content += stream.read(1)
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _end_of_last_row(content: bytes) -> int:
    """After the last line end outside quotes; or, if a stray quote hides that, after the very last."""
    last = end = content.rfind(b"\n") + 1
    quotes = count(content, b'"') - content.count(b'"', end)
    for _ in range(_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        start = content.rfind(b"\n", 0, end - 1) + 1
        quotes -= content.count(b'"', start, end)
        end = start
    return last
