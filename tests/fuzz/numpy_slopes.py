"""
A kernel near one point, as a smooth function that finite differences can take.

Each decision stays as it fell at that point. So no difference steps over a kink, and the manual's
rules for ties, casts and stop_gradient can be checked like any other derivative.
"""

import numpy as np
from numpy_functions import EXACT, ROUNDED
from numpy_kernel import Kernel, Number, is_near

_CONSTANT = ("floor", "ceil", "trunc", "round", "sign", "floor_divide", "stop_gradient")
_ZERO = Number(np.zeros(()))


class Recorded(Kernel):
    """Keeps every step. A value is unknown where rounding may pick the side of a kink."""

    def __init__(self, *arguments):
        self.steps = []
        self.arguments = arguments
        super().__init__(*arguments)
        self.cast_values = Nearby(self, {}).cast_values

    def step(self, name, *args):
        found = super().step(name, *args)
        if found.is_float and name in ("abs", "copysign", "maximum", "minimum", "max", "min"):
            error = np.where(self._is_unsure(name, args, found), np.inf, found.error)
            found = Number(found.value, error, found.is_weak)
        self.steps.append((args, found))
        return found

    def _is_unsure(self, name, args, found):
        if name in ("max", "min"):
            return self.fold("sum", is_near(self.spread(args[0]), found)) > 1
        return is_near(*self.promoted(args)[0]) if "imum" in name else is_near(args[0], _ZERO)

    @property
    def largest(self):
        """Of all the floats that were computed."""
        values = (found.value for _, found in self.steps if found.is_float)
        return max((float(np.abs(v[np.isfinite(v)]).max(initial=1)) for v in values), default=1)


class Nearby(Kernel):
    """The recorded call in float64 or wider, with some inputs moved by these amounts."""

    def __init__(self, recorded, moves):
        self.recorded = iter(recorded.steps)
        text, inputs, *others = recorded.arguments
        wide = {name: inputs[name].astype(float) + moves.get(name, 0) for name in ("x", "w")}
        self.unmoved = iter(recorded.cast_values) if moves else None
        self.cast_values = []
        super().__init__(text, inputs | wide, *others)

    def step(self, name, *args):
        before, found = next(self.recorded)
        if not found.is_float or found.is_weak or name in _CONSTANT:
            return found
        if name == "at":
            return super().step(name, *args)
        if name == "cast":  # It passes a change on, unrounded.
            self.cast_values.append(args[0].value.astype(float))
            change = self.cast_values[-1] - next(self.unmoved) if self.unmoved else 0.0
            return Number(found.value + np.asarray(change))
        # In float64, the roundings of a long product's factors would swamp a difference.
        values = [arg.value.astype(float if name in ROUNDED else np.longdouble) for arg in args]
        if name in ("maximum", "minimum", "max", "min"):
            return Number(self._shared(name, values, before, found))
        return Number(self._smooth(name, values, [arg.value for arg in before], found.value))

    def _shared(self, name, values, before, found):
        """Ties share equally."""
        wins = [arg.value.astype(found.value.dtype) == found.value for arg in before]
        parts = [np.where(win, value, 0) for win, value in zip(wins, values, strict=True)]
        if len(values) == 2:
            return (parts[0] + parts[1]) / (1.0 * wins[0] + wins[1])
        total, count = (self.fold("sum", np.broadcast_to(a, self.shape)) for a in parts + wins)
        return total / count

    def _smooth(self, name, values, before, result):
        if name == "where":
            return np.where(before[0], *values[1:])
        if name in ("abs", "copysign"):
            return values[0] * np.sign(before[0]) * np.sign(result)
        if name in ("remainder", "fmod"):
            return values[0] - np.rint((before[0] - result) / before[1]) * values[1]
        if name in EXACT or name in ROUNDED:
            return np.asarray((EXACT | ROUNDED)[name](*values), np.longdouble)
        return self.fold(name, np.broadcast_to(values[0], self.shape))
