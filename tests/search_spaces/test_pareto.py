import itertools
import math

import numpy as np
import pytest

from foldwise.search_spaces.pareto import hypervolume, pareto_front, undominated_boxes


def tables(objectives):
    """Small integers, so that there are many ties."""
    random = np.random.default_rng(objectives)
    return [random.integers(0, 5, (rows, objectives)) for rows in (1, 2, 5, 12, 40) * 4]


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_front_is_the_rows_that_no_other_dominates(objectives):
    for table in tables(objectives):
        beaten = [
            any((other <= row).all() and (other < row).any() for other in table) for row in table
        ]
        assert pareto_front(table) == [i for i in range(len(table)) if not beaten[i]]


def test_front_leaves_out_missing_losses():
    assert pareto_front([[0, math.nan], [1, 2], [0, math.inf], [1, 3]]) == [1, 2]
    assert pareto_front([[math.nan, 0]]) == pareto_front([]) == []


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_hypervolume_counts_the_dominated_cells(objectives):
    cells = np.array(list(itertools.product(range(4), repeat=objectives)))
    for table in tables(objectives):
        dominated = (table[:, None] <= cells).all(axis=2).any(axis=0)
        assert hypervolume(table, [4] * objectives) == dominated.sum()


def test_boxes_stay_few_with_many_objectives():
    front = np.random.default_rng(0).dirichlet(np.ones(8), 100)

    lower, upper = undominated_boxes(front, np.ones(8), max_boxes=50)

    assert len(lower) == 50
    assert (lower < upper).all()
    assert not (front[:, None] < upper).all(axis=2).any()
