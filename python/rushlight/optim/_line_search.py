"""A step length that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5)."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight._core._tensor import Tensor

_DECREASE = 1e-4  # the share of the decrease promised by the first slope that a step must give
_FLATNESS = 0.9  # the share of that slope which may be left
_RESOLUTION = 1e-9  # an interval over which no parameter changes by this much is not divided


class Trial:
    """The loss, its gradient and its slope, at a distance along the line."""

    def __init__(self, distance: float, loss: float, grad: Tensor, direction: Tensor) -> None:
        self.distance = distance
        self.loss = loss
        self.grad = grad
        self.slope = float(grad.dot(direction))


def _cubic_minimum(a: Trial, b: Trial, lowest: float, highest: float) -> float:
    """Where the cubic through two trials is least within bounds, or else their midpoint."""
    a, b = sorted((a, b), key=lambda trial: trial.distance)
    width = b.distance - a.distance
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
        root = math.sqrt(bend * bend - a.slope * b.slope)
        best = b.distance - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        best = math.nan
    return (lowest + highest) / 2 if math.isnan(best) else min(max(best, lowest), highest)


class WolfeSearch:
    """Calls `attempt(distance)` once, and then at most `budget` times more."""

    def __init__(self, attempt: Callable[[float], Trial], start: Trial, budget: int) -> None:
        self._attempt = attempt
        self._start = start
        self._budget = budget
        self.retries = 0

    def run(self, distance: float, largest_component: float) -> Trial:
        """Lengthen the step until it is good, or until it has passed a minimum."""
        before, trial = self._start, self._attempt(distance)
        while self.retries < self._budget:
            if self._is_too_high(trial) or (self.retries > 1 and trial.loss >= before.loss):
                return self._narrow(before, trial, largest_component)
            if self._is_flat(trial):
                return trial
            if trial.slope >= 0:
                return self._narrow(before, trial, largest_component)
            least = trial.distance + 0.01 * (trial.distance - before.distance)
            farther = _cubic_minimum(before, trial, least, 10 * trial.distance)
            before, trial = trial, self._retry(farther)
        return self._start if self._start.loss <= trial.loss else trial

    def _narrow(self, first: Trial, second: Trial, largest_component: float) -> Trial:
        best, other = (first, second) if first.loss <= second.loss else (second, first)
        was_near_an_end = False
        while self.retries < self._budget:
            low, high = sorted((best.distance, other.distance))
            if (high - low) * largest_component < _RESOLUTION:
                break
            distance = _cubic_minimum(best, other, low, high)
            # Trials at the very ends of the interval would hardly shrink it.
            margin = 0.1 * (high - low)
            is_near_an_end = min(high - distance, distance - low) < margin
            if is_near_an_end and (was_near_an_end or not low < distance < high):
                distance = min(max(distance, low + margin), high - margin)
                is_near_an_end = False
            was_near_an_end = is_near_an_end

            trial = self._retry(distance)
            if self._is_too_high(trial) or trial.loss >= best.loss:
                best, other = (trial, best) if trial.loss < best.loss else (best, trial)
            elif self._is_flat(trial):
                return trial
            elif trial.slope * (other.distance - best.distance) >= 0:
                best, other = trial, best
            else:
                best = trial
        return best

    def _retry(self, distance: float) -> Trial:
        self.retries += 1
        return self._attempt(distance)

    def _is_too_high(self, trial: Trial) -> bool:
        return trial.loss > self._start.loss + _DECREASE * trial.distance * self._start.slope

    def _is_flat(self, trial: Trial) -> bool:
        return abs(trial.slope) <= -_FLATNESS * self._start.slope
