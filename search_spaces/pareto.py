"""The Pareto front and its hypervolume. Every objective is a loss: lower is better."""

import numpy as np
from numpy.typing import ArrayLike


def pareto_front(losses: ArrayLike) -> list[int]:
    """The rows of (trials, objectives) that no other row dominates, in their order.

    A row dominates another if it is no worse in every objective and better in one, so equal rows
    are all kept. A row with a NaN is never on the front.
    """
    table = np.asarray(losses, float)
    if not table.size:
        return []
    rows = np.flatnonzero(~np.isnan(table).any(axis=1))
    # In this order, a row can only be dominated by an earlier one.
    rows = rows[np.lexsort(table[rows].T[::-1])]
    if table.shape[1] == 2 and len(rows):
        first, second = table[rows].T
        is_record = np.r_[True, second[1:] < np.minimum.accumulate(second)[:-1]]
        record = np.maximum.accumulate(np.where(is_record, np.arange(len(rows)), 0))
        return sorted(rows[(first == first[record]) & (second == second[record])].tolist())
    front: list[int] = []
    columns = np.ascontiguousarray(table[rows].T)
    while len(rows):
        best = columns[:, :1]
        front += rows[(columns == best).all(axis=0)].tolist()
        remains = (columns < best).any(axis=0)
        rows, columns = rows[remains], columns.compress(remains, axis=1)
    return sorted(front)


def hypervolume(losses: ArrayLike, reference: ArrayLike) -> float:
    """The volume that the rows dominate, up to the point `reference`."""
    corner = np.asarray(reference, float)
    table = np.asarray(losses, float).reshape(-1, len(corner))
    table = table[(table < corner).all(axis=1)]
    if not len(table):
        return 0.0
    ideal = table.min(axis=0)
    lower, upper = undominated_boxes(table[pareto_front(table)], corner)
    undominated = (upper - np.maximum(lower, ideal)).prod(axis=1).sum()
    return float((corner - ideal).prod() - undominated)


def undominated_boxes(
    front: np.ndarray, reference: np.ndarray, max_boxes: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Disjoint boxes that fill what `front` does not dominate below `reference`.

    Returns their lower and upper corners, each (boxes, objectives). Their number grows quickly with
    the objectives; with `max_boxes`, the smallest are left out.
    """
    lower, upper = np.full((1, len(reference)), -np.inf), reference[None].astype(float)
    floor = front.min(axis=0) - 0.1 * np.abs(reference - front.min(axis=0))
    for point in front[np.argsort(front[:, 0], kind="stable")]:
        is_cut = (upper > point).all(axis=1)
        lowers, uppers = [lower[~is_cut]], [upper[~is_cut]]
        lower, upper = lower[is_cut], upper[is_cut]
        # Slice off the part below the point in each objective. What remains is dominated.
        for objective, loss in enumerate(point):
            has_part = lower[:, objective] < loss
            lowers.append(lower[has_part])
            uppers.append(upper[has_part])
            uppers[-1][:, objective] = loss
            lower[has_part, objective] = loss
        lower, upper = np.concatenate(lowers), np.concatenate(uppers)
        if max_boxes and len(lower) > max_boxes:
            largest = np.argsort((upper - np.maximum(lower, floor)).prod(axis=1))[-max_boxes:]
            lower, upper = lower[largest], upper[largest]
    return lower, upper
