"""Random forests in the node format, in shapes that training rarely produces."""

import numpy as np

from regrow.forests.nodes import NODE, Votes, join_trees, vote_steps

N_FEATURES = 4
THRESHOLDS = np.array([0.0, -0.0, 1.0, -1.5, 0.1, 1e-45, -1e-40, 3e38, -3e38], np.float32)


def random_tree(random, n_splits, chain=False):
    """Pairs of siblings lie in any order, so a child may come before its parent, as after a graft."""
    tree = np.zeros(2 * n_splits + 1, NODE)
    tree["threshold"], tree["child"] = np.inf, np.arange(len(tree))
    leaves = [0]
    for child in 1 + 2 * random.permutation(n_splits):
        node = leaves.pop(-1 if chain else random.integers(len(leaves)))
        threshold = random.choice(THRESHOLDS) if random.random() < 0.2 else random.normal()
        tree[node] = (
            (0, -9 + len(leaves) / 50, child, -1)
            if chain
            else (random.integers(N_FEATURES), threshold, child, -1)
        )
        leaves += [child, child + 1]
    tree["leaf"][leaves] = random.permutation(len(leaves))
    return tree


def random_trees(random, sizes, chain=False):
    return join_trees([random_tree(random, size, chain) for size in sizes])


def random_votes(random, trees, n_classes, mixed_share=0.3):
    steps = vote_steps(len(trees.starts) - 1)
    n_leaves = trees.nodes["leaf"].max() + 1
    counts = np.where(random.random(n_leaves) < mixed_share, random.integers(1, n_classes + 1, n_leaves), 1)
    classes = [np.sort(random.permutation(n_classes)[:count]) for count in counts]
    weights = [(1 + random.multinomial(steps - count, np.ones(count) / count)) / steps for count in counts]
    starts = np.r_[0, np.cumsum(counts)].astype(np.int32)
    return Votes(starts, np.concatenate(classes, dtype=np.int32), np.concatenate(weights, dtype=np.float32))


def rows_at_thresholds(random, trees, count):
    """Every reading is one of its feature's thresholds, or one float32 step either side of it."""
    splits = trees.nodes[trees.nodes["leaf"] < 0]
    columns = [np.r_[splits["threshold"][splits["feature"] == f], THRESHOLDS] for f in range(N_FEATURES)]
    rows = np.column_stack([random.choice(column, count) for column in columns])
    towards = random.choice(np.array([-np.inf, np.inf], np.float32), rows.shape)
    return np.where(random.random(rows.shape) < 1 / 3, rows, np.nextafter(rows, towards))
