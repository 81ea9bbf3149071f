"""Turn a stage's seconds into rows, population and generations."""

import bisect
from collections.abc import Callable, Iterator
from typing import NamedTuple

ENOUGH_GENERATIONS = 8
_PLENTY_OF_GENERATIONS = 24
_SHRINK = 0.8
# Each gives way only after the one before it. Below the last, scores would be noise, so there are
# fewer generations instead.
_FLOORS = (("rows", 1024), ("population", 12), ("rows", 512), ("population", 1))


class Size(NamedTuple):
    rows: int
    population: int


class Estimate(NamedTuple):
    """Seconds for the first generation, which compiles most, and for each later one."""

    first: float
    later: float

    def total(self, generations: int) -> float:
        return self.first + (generations - 1) * self.later

    def generations_within(self, seconds: float, at_most: int) -> int:
        return int(max(1, min(at_most, 1 + (seconds - self.first) / self.later)))


def shrink_to_fit(
    size: Size,
    generations: int,
    seconds: float,
    estimate: Callable[[Size], Estimate],
    smallest_population: int,
) -> tuple[Size, Estimate]:
    """Shrink the rows, and then the population, until enough generations fit in `seconds`."""
    sizes = list(_shrinking(size, smallest_population))
    enough = min(generations, ENOUGH_GENERATIONS)

    def fits(size: Size) -> bool:
        return estimate(size).total(enough) <= seconds

    # Bisected, since each estimate plans the buckets.
    index = 0 if fits(size) else bisect.bisect_left(sizes, True, hi=len(sizes) - 1, key=fits)
    return sizes[index], estimate(sizes[index])


def grow_to_fill(
    size: Size,
    generations: int,
    seconds: float,
    estimate: Callable[[Size], Estimate],
    most_population: int,
) -> tuple[Size, Estimate]:
    """Double the population while time, and not `generations`, ends the search with plenty run."""
    while 2 * size.population <= most_population and estimate(size).total(generations) > seconds:
        larger = size._replace(population=2 * size.population)
        if estimate(larger).total(_PLENTY_OF_GENERATIONS) > seconds:
            break
        size = larger
    return size, estimate(size)


def _shrinking(size: Size, smallest_population: int) -> Iterator[Size]:
    yield size
    for name, floor in _FLOORS:
        floor = max(floor, smallest_population) if name == "population" else floor
        while getattr(size, name) > floor:
            size = size._replace(**{name: max(floor, int(_SHRINK * getattr(size, name)))})
            yield size
