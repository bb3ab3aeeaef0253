"""Running the kernels over a whole forest: memory, workers, and joining their results."""

import numpy as np

from regrow.forests.extra_trees.drafts import append_grove
from regrow.forests.extra_trees.increment import teach_trees
from regrow.forests.extra_trees.state import Draft, Grove, Lesson, Rules, Splitter, TreeKeys
from regrow.forests.nodes import NODE, Trees
from regrow.forests.parallel import map_trees, writable
from regrow.forests.traversal import find_leaves

# Rows times trees in one kernel call. It bounds the memory reserved, and how long Ctrl-C goes unheard.
_WORK_PER_CALL = 2**22


def seedlings(n_trees: int) -> Grove:
    """Trees of one empty leaf."""
    nodes = np.zeros(n_trees, NODE)
    nodes["threshold"], nodes["leaf"] = np.inf, np.arange(n_trees)
    no_rows = np.zeros(n_trees + 1, np.int32), np.empty(0, np.int32), np.empty(0, np.float32)
    return Grove(nodes, np.arange(n_trees + 1), *no_rows)


def teach(grove: Grove, keys: TreeKeys, lesson: Lesson, rules: Rules, n_jobs: int | None) -> Grove:
    """The grove after the lesson. The one given is left as it was."""
    return join_groves(map_trees(_teach_share, len(keys.seeds), n_jobs, grove, keys, lesson, rules))


def leaf_order(grove: Grove, readings: np.ndarray) -> np.ndarray:
    """A number for each row that sorts it by its leaves in the first three trees."""
    leaves = find_leaves(Trees(grove.nodes, grove.tree_starts[:4]), readings) % 2**21
    return leaves @ (2 ** np.array([42, 21, 0]))[: leaves.shape[1]]


def _teach_share(trees: np.ndarray, old: Grove, keys: TreeKeys, lesson: Lesson, rules: Rules) -> list[Grove]:
    old, lesson = Grove._make(map(writable, old)), Lesson._make(map(writable, lesson))
    rows, features = lesson.readings.shape
    nodes = np.diff(old.tree_starts)
    entries = np.diff(old.leaf_starts[(old.tree_starts + np.arange(len(old.tree_starts))) // 2])
    # A row adds at most two nodes and one count, and a draft holds old counts beside their replacements.
    splitter = Splitter.with_room(rows, features)
    draft = Draft.with_room(
        rows, len(lesson.class_weights), 2 * (nodes.max() + rows), 2 * entries.max() + rows
    )
    pieces = []
    step = max(1, _WORK_PER_CALL // rows)
    for some in np.split(trees, range(step, len(trees), step)):
        new = Grove.with_room(len(some), (nodes[some] + 2 * rows).sum(), (entries[some] + rows).sum())
        teach_trees(old, some[0], keys.of(some), lesson, rules, splitter, draft, new)
        pieces.append(_trimmed(new))
    return pieces


def _trimmed(grove: Grove) -> Grove:
    """Hand back the unused room, without a copy."""
    nodes = grove.tree_starts[-1]
    leaves = (nodes + len(grove.tree_starts) - 1) // 2
    grove.nodes.resize(nodes, refcheck=False)
    grove.leaf_starts.resize(leaves + 1, refcheck=False)
    grove.classes.resize(grove.leaf_starts[-1], refcheck=False)
    grove.counts.resize(grove.leaf_starts[-1], refcheck=False)
    return grove


def join_groves(pieces: list[Grove]) -> Grove:
    """Put groves end to end, letting go of each in turn so that the forest is never in memory twice."""
    if len(pieces) == 1:
        return Grove(*map(writable, pieces[0]))
    sizes = [(len(each.tree_starts) - 1, len(each.nodes), len(each.counts)) for each in pieces]
    whole = Grove.with_room(*np.sum(sizes, axis=0))
    tree = 0
    while pieces:
        piece = Grove(*map(writable, pieces.pop(0)))
        append_grove(piece, whole, tree)
        tree += len(piece.tree_starts) - 1
    return _trimmed(whole)
