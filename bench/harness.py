"""Runs one case beside its peers, and formats the results."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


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


def fastest(run: Callable[[], Any], budget: float = 0.6) -> tuple[float, Any]:
    """The best of up to 50 runs, for about `budget` seconds."""
    times: list[float] = []
    while len(times) < 50 and (sum(times) < budget or (len(times) < 2 and times[0] < 5)):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def _time_peer(peer: Entrant) -> tuple[float, Any]:
    seconds, answer = fastest(peer.run)
    fixed = fastest(peer.setup)[0] if peer.setup else 0.0
    return fixed + (seconds - fixed) * peer.scale, answer


def measure(case: Case, benchmark: Any) -> Result:
    contest = case.prepare()
    ours = contest.ours
    ours.run()  # compiles
    tracemalloc.start()
    answer = ours.run()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    benchmark.pedantic(ours.run, rounds=int(np.clip(0.6 / fastest(ours.run, 0.01)[0], 2, 50)))
    seconds = benchmark.stats.stats.min
    name, peer_seconds, peer_error, score = "", 0.0, None, contest.work / seconds
    if contest.peers:
        timed = {name: _time_peer(peer) for name, peer in contest.peers.items()}
        name = min(timed, key=lambda name: timed[name][0])
        peer_seconds, score, check = timed[name][0], timed[name][0] / seconds, contest.peers[name].error
        peer_error = check and check(timed[name][1])
    error = ours.error and ours.error(answer)
    return Result(case, seconds, error, megabytes, name, peer_seconds, peer_error, score)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def _score(value: float) -> str:
    if value > 1e6:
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
