"""What a frame looks like near the edge of a lumen: blood, a wall and tissue, all blurred.

Each *field*, such as the radius or the wall's brightness, is a Fourier series in the angle round
the vessel. Places are complex numbers, in units that give a pixel an area of 1. Parameters are
(frame, parameter), and places are (frame, place).
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from .finding import normals_of

ANGLES = np.linspace(0, 2 * np.pi, 192, endpoint=False)  # two pixels apart on the largest vessel
RAYS = np.exp(1j * ANGLES)
POSITIVE = ("radius", "blur", "thickness", "bluntness")  # stored as their logarithms
COARSE = 4  # the highest harmonic of the blur and of the wall's thickness
NUDGE = 1e-4  # the step of a finite difference

# The edge spread function is a Gaussian's, plus a multiple of what turns it into a sine integral
# with the same slope. That is the Gibbs ringing of a scan that is cut off in k-space.
_DEPTHS = np.linspace(-25, 25, 1001)  # in blurs
_GAUSSIAN = special.ndtr(_DEPTHS)
_RINGING = 0.5 + special.sici(np.sqrt(np.pi / 2) * _DEPTHS)[0] / np.pi - _GAUSSIAN
_RINGING *= np.exp(-((_DEPTHS / 10) ** 2))  # so that it dies out within the table


class Band(NamedTuple):
    """For each place: its ray, its depth inside the outline, and the outline's normal there."""

    ray: np.ndarray
    depth: np.ndarray
    normal: np.ndarray


def _on(ray: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, ray, axis=1)


def _profiles(at: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What each level of brightness multiplies, from each pixel's ``depth`` and other fields."""
    edge = _GAUSSIAN + at["ringing"].mean() * _RINGING
    inside = np.interp(at["depth"] / at["blur"], _DEPTHS, edge)
    within_wall = np.interp((at["depth"] + at["thickness"]) / at["blur"], _DEPTHS, edge)
    # Inflow brightens the blood by 1 − (r/R)ⁿ: a parabola for n = 2, and nearly a plug for 8.
    blur = at["blur"].mean() / at["radius"].mean()
    jet = 1 - np.clip(1 - blur * _DEPTHS, 0, 1) ** at["bluntness"].mean()
    jet = ndimage.gaussian_filter1d(jet, 1 / (_DEPTHS[1] - _DEPTHS[0]))
    return {
        "blood": inside,
        "flow": np.interp(at["depth"] / at["radius"], blur * _DEPTHS, jet),
        "wall": within_wall - inside,
        "tissue": 1 - within_wall,
    }


class Model:
    """The layout of a frame's parameters, and the image that they give.

    Parameters
    ----------
    detail
        The highest harmonic of the outline, and of what lies outside it.

    Attributes
    ----------
    names, harmonics
        The field of each parameter, and its harmonic: positive for a sine.
    """

    def __init__(self, detail: int) -> None:
        fine = range(-detail, detail + 1)
        coarse = range(-COARSE, COARSE + 1)
        self.fields = {
            "radius": [0, *(n for n in fine if abs(n) > 1)],  # the first would move the centre
            "blur": coarse[::2],  # the same on opposite sides
            "thickness": coarse,
            "blood": range(-2, 3),
            "flow": range(-1, 2),
            "wall": fine,
            "tissue": fine,
        } | dict.fromkeys(("ringing", "bluntness", "row", "column"), (0,))
        pairs = [(name, n) for name, harmonics in self.fields.items() for n in harmonics]
        self.names, self.harmonics = map(np.array, zip(*pairs, strict=True))
        self.waves = np.cos(np.outer(ANGLES, self.harmonics) - np.pi / 2 * (self.harmonics > 0))

    def mean_of(self, name: str) -> np.ndarray:
        """Which parameter is a field's mean round the vessel."""
        return (self.names == name) & (self.harmonics == 0)

    def field(self, name: str, parameters: np.ndarray) -> np.ndarray:
        """A field's (frame, ray) values."""
        values = parameters * (self.names == name) @ self.waves.T
        return np.exp(values) if name in POSITIVE else values

    def centre(self, parameters: np.ndarray) -> np.ndarray:
        """The (frame, 1) centres."""
        return parameters[:, -2:] @ [[1], [1j]]

    def band(self, parameters: np.ndarray, places: np.ndarray) -> Band:
        """Where these places lie with respect to each frame's outline."""
        spokes = self.field("radius", parameters) * RAYS
        places = places - self.centre(parameters)
        ray = np.rint(np.angle(places) / ANGLES[1]).astype(int) % len(RAYS)
        normal = _on(ray, normals_of(spokes))
        return Band(ray, ((_on(ray, spokes) - places) / normal).real, normal)

    def image(self, parameters: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The brightness at these places, and its (frame, place, parameter) Jacobian."""
        ray, depth, normal = self.band(parameters, places)
        at = {name: _on(ray, self.field(name, parameters)) for name in self.fields}
        at["depth"] = depth

        def brightness(profiles: dict[str, np.ndarray]) -> np.ndarray:
            return np.sum([at[name] * profile for name, profile in profiles.items()], axis=0)

        slopes = _profiles(at)
        values = brightness(slopes)
        for name in "depth", "blur", "thickness", "bluntness", "ringing":
            nudged = at[name] + NUDGE * (at[name] if name in POSITIVE else 1)
            slopes[name] = (brightness(_profiles(at | {name: nudged})) - values) / NUDGE
        outward = slopes["depth"] * normal
        slopes["radius"] = at["radius"] * (outward / RAYS[ray]).real
        slopes["row"], slopes["column"] = outward.real, outward.imag
        jacobian = np.take(self.waves.T, ray, axis=1)
        for row, name in zip(jacobian, self.names, strict=True):
            row *= slopes[name]
        return values, np.moveaxis(jacobian, 0, -1)
