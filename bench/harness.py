"""Runs one case beside its peers, and formats the results."""

import math
import time
import timeit
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

TURNS, TURN_SECONDS, MOST_SECONDS = 5, 0.08, 2.5


class Entrant(NamedTuple):
    run: Callable[[], Any]
    error: Callable[[Any], float] | None = None  # of what `run` returned
    scale: float = 1.0  # A slow peer runs on part of the queries, and its time is multiplied by this.
    setup: Callable[[], Any] | None = None  # the part of `run` that is not multiplied


@dataclass
class Contest:
    ours: Entrant
    peers: dict[str, Entrant] = field(default_factory=dict)
    work: float = 0  # pairs or samples, where the target is a rate


class Case(NamedTuple):
    table: str
    name: str
    target: float  # the least ratio of the fastest peer's time to ours; with no peer, the least work a second
    prepare: Callable[[], Contest]


class Result(NamedTuple):
    case: Case
    seconds: float
    error: float | None
    megabytes: float
    peer: str
    peer_seconds: float
    peer_error: float | None
    score: float


class Stopwatch:
    """Keeps an entrant's best time."""

    def __init__(self, entrant: Entrant) -> None:
        self.entrant, self.best, self.spent = entrant, math.inf, 0.0
        self.answer: Any = None

    def take_turn(self) -> None:
        """Up to ten runs. An entrant that has had its time sits the turn out."""
        turn_ends = min(self.spent + TURN_SECONDS, MOST_SECONDS)
        for _ in range(10):
            if self.spent < turn_ends:
                start = time.perf_counter()
                self.answer = self.entrant.run()
                seconds = time.perf_counter() - start
                self.best, self.spent = min(self.best, seconds), self.spent + seconds

    def seconds(self) -> float:
        fixed = min(timeit.repeat(self.entrant.setup, number=1, repeat=2)) if self.entrant.setup else 0.0
        return fixed + (self.best - fixed) * self.entrant.scale

    def error(self) -> float | None:
        return self.entrant.error and self.entrant.error(self.answer)


def measure(case: Case, benchmark: Any) -> Result:
    """The sides take turns, so that a busy spell on the machine slows both."""
    contest = case.prepare()
    ours, peers = Stopwatch(contest.ours), {name: Stopwatch(peer) for name, peer in contest.peers.items()}
    contest.ours.run()  # compiles
    tracemalloc.start()
    contest.ours.run()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    benchmark.pedantic(contest.ours.run, rounds=2)
    for _ in range(TURNS):
        for watch in (ours, *peers.values()):
            watch.take_turn()
    if not peers:
        return Result(case, ours.best, ours.error(), megabytes, "", 0.0, None, contest.work / ours.best)
    seconds, name = min((watch.seconds(), name) for name, watch in peers.items())
    return Result(case, ours.best, ours.error(), megabytes, name, seconds, peers[name].error(), seconds / ours.best)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def _score(value: float) -> str:
    if value > 1e7:
        return f"{value:.2g}/s".replace("e+0", "e").replace("e+", "e")
    return f"{value:.0f}×" if value >= 100 else f"{value:.3g}×"


def markdown(results: list[Result]) -> str:
    lines = [
        "| case | fastkde | peer | its time | ratio | target | our error | its error | host MB |",
        "|---" * 9 + "|",
    ]
    for result in results:
        errors = [
            "" if error is None else f"{error:.0e}".replace("0e+00", "0") for error in (result.error, result.peer_error)
        ]
        target = _score(result.case.target) + ("" if result.score >= result.case.target else " (missed)")
        cells = [
            result.case.name,
            _duration(result.seconds),
            result.peer,
            result.peer and _duration(result.peer_seconds),
        ]
        cells += [_score(result.score), target if result.case.target else "", *errors, f"{result.megabytes:.0f}"]
        lines.append("| " + " | ".join(cells) + " |")
    return "\n".join(lines)
