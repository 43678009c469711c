"""A small set of seeds that covers everything that all of them do."""

import heapq

import numpy as np

from dxonnx.portable.arrays import Array


def smallest_subset(goals_by_seed: dict[int, Array]) -> list[int]:
    """Greedy set cover: the seed that adds most comes first."""
    last = max((goals.max(initial=0) for goals in goals_by_seed.values()), default=0)
    covered = np.zeros(last + 1, bool)
    # A seed's gain only falls, so a stale gain is an upper bound and most need no update.
    queue = [(-len(goals), seed) for seed, goals in goals_by_seed.items()]
    heapq.heapify(queue)
    chosen = []
    while queue:
        _, seed = heapq.heappop(queue)
        gain = np.count_nonzero(~covered[goals_by_seed[seed]])
        if gain and queue and (-gain, seed) > queue[0]:
            heapq.heappush(queue, (-int(gain), seed))
        elif gain:
            chosen.append(seed)
            covered[goals_by_seed[seed]] = True
    return chosen
