"""Elements and their vertices as buffers, in pieces that keep within what OpenGL 4.3 promises."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import moderngl
import numpy as np

from drapelab.solver.elements import Element
from drapelab.solver.gpu.coverage import LARGEST_BLOCK, MAX_GROUPS, shader_of
from drapelab.solver.gpu.device import Device
from drapelab.solver.gpu.sources import Constants
from drapelab.solver.methods.colouring import colour_elements
from drapelab.solver.methods.layout import Adjacency
from drapelab.solver.model.bodies import Batch
from drapelab.solver.simd.algebra import Vec

CAPACITY = LARGEST_BLOCK // 4  # The most numbers in a buffer.
_WIDEST = 8  # The most numbers that an element has in any one buffer.


def pieces(span: slice, numbers: Callable[[slice], int]) -> Iterator[slice]:
    """Halve a span until the `numbers` of each piece fit in a buffer."""
    if numbers(span) > CAPACITY and span.stop - span.start > 1:
        middle = (span.start + span.stop) // 2
        yield from pieces(slice(span.start, middle), numbers)
        yield from pieces(slice(middle, span.stop), numbers)
    elif span.stop > span.start:
        yield span


def even_pieces(span: slice, each: int, most: float = np.inf) -> list[slice]:
    """Split a span of items with `each` numbers apiece into pieces that fit, of at most `most` items."""
    return list(pieces(span, lambda piece: (piece.stop - piece.start) * max(each, int(CAPACITY / most) + 1)))


def constants_of(batch: Batch, kind: type[Element] | None = None) -> Constants:
    """The sizes of a kind's arrays in its shader. GLSL has no empty array, so there is always rest data."""
    kind, x = kind or batch.kind, [Vec.of(point) for point in batch.shape.points[batch.shape.corners[0]]]
    given = x, batch.kind.rest(x), [1.0] * 4
    return {
        "KIND": shader_of(kind),
        "CORNERS": len(x),
        "RESTS": max(len(given[1]), 1),
        "TERMS": len(kind.constraints(*given)),
        "STRAINS": len(kind.damped_strains(*given)),
    }


class ColouredElements:
    """A batch with one thread for each element. A table has a buffer for each piece of each colour."""

    def __init__(self, batch: Batch, device: Device) -> None:
        self._device, self.colours = device, colour_elements(batch.corners)
        order, ends = np.argsort(self.colours, kind="stable"), np.cumsum(np.bincount(self.colours)).tolist()
        colours = (slice(*span) for span in pairwise([0, *ends]))
        self.members = [order[piece] for colour in colours for piece in even_pieces(colour, _WIDEST)]
        self.corners = self.table(list(batch.corners.T), np.uint32)
        self.data = self.table([1 / batch.size, *(batch.rest_columns() or [batch.size])])

    def table(self, columns: Sequence[np.ndarray], kind: type = np.float32) -> list[moderngl.Buffer]:
        whole: np.ndarray = np.array(columns, kind)
        return [self._device.buffer(whole[:, members], kind) for members in self.members]


def adjacency_buffers(device: Device, adjacency: Adjacency) -> Iterator[dict]:
    """The inputs of each dispatch of vbd_elements.comp."""
    spans, (_, fields, lanes) = adjacency.spans, adjacency.data.shape

    def numbers(piece: slice) -> int:
        slots = int(spans[piece.stop - 1, 2] - spans[piece.start, 1]) if len(spans) else 0
        return slots * lanes * max(fields, 4)

    for piece in pieces(slice(0, len(spans)), numbers):
        first, stop = spans[piece.start, 1], spans[piece.stop - 1, 2]
        used, entries = np.unique(adjacency.entries[first:stop, 0], return_inverse=True)
        yield {
            "groups": piece.stop - piece.start,
            "adjacency": device.buffer(np.append(spans[piece] - [0, first, first], entries), np.uint32),
            "others": device.buffer(adjacency.others[first:stop] // 4, np.uint32),
            "data": device.buffer(np.pad(adjacency.data[used], ((0, 0), (0, int(fields == 1)), (0, 0)))),
        }


class ColourPiece(NamedTuple):
    """Vertices of one colour that VBD moves in one dispatch."""

    groups: slice
    inputs: dict


def colour_pieces(device: Device, vertices: np.ndarray, colour: slice) -> Iterator[ColourPiece]:
    """Split a colour's groups of `vertices` (groups, lanes) into pieces that fit in a dispatch."""
    for piece in even_pieces(colour, 9 * vertices.shape[1], MAX_GROUPS):
        rows = vertices[piece]
        buffers = {"rows": device.buffer(rows, np.uint32), "blocks": device.zeros(9 * rows.size)}
        yield ColourPiece(piece, buffers | {"count": rows.size})


def fans(device: Device, cells: np.ndarray, centres: np.ndarray, each: int = 1) -> Iterator[dict]:
    """The cells around each of the `centres`, for fans.glsl. A centre's thread writes `each` numbers."""
    corners = cells.shape[1]
    turned = np.concatenate([np.roll(cells, -turn, axis=1) for turn in range(corners)], dtype=np.int32)
    turned = turned[turned[:, 0].argsort(kind="stable")]
    starts, stops = (np.searchsorted(turned[:, 0], centres, side) for side in ("left", "right"))
    ends = np.append(0, np.cumsum(stops - starts))

    def numbers(piece: slice) -> int:
        count = piece.stop - piece.start
        return max(count + 1 + int(ends[piece.stop] - ends[piece.start]) * (corners - 1), count * each)

    for piece in pieces(slice(0, len(centres)), numbers):
        own = ends[piece.start : piece.stop + 1] - ends[piece.start]
        picks = np.arange(own[-1]) + np.repeat(starts[piece] - own[:-1], np.diff(own))
        table = np.append(own * (corners - 1) + len(own), turned[picks, 1:])
        yield {"fans": device.buffer(table, np.uint32), "first": piece.start, "count": len(own) - 1}
