"""Synthetic images with a known truth: a brain, its noise maps, a beating artery and its flow."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

from svsure_lib._base import stored

# Proton density, T1 (ms) and T2 (ms): round figures typical of 1.5 T.
TISSUES = {"grey": (0.86, 900, 90), "white": (0.77, 600, 70), "fluid": (1.0, 3000, 500)}
REPETITION_MS, ECHO_MS, BRIGHTEST = 5000, 100, 2000
# The harmonics of a pressure gradient ÷ density, in mm/s²: a steady part, and a sharp pulse.
PRESSURES = (200, 900 - 100j, 500 - 800j, -300 - 700j, -400 - 100j, -100 + 150j)
# The artery's picture: each pixel's row and column, and its distance from the artery's axis.
ROWS, COLUMNS = np.indices((61, 61))
FROM_AXIS = np.hypot(ROWS - 30, COLUMNS - 26)


def t2_scan() -> np.ndarray:
    """A real 128×128 T2-weighted slice, from the scan that DIPY ships (BSD-3-Clause).

    Examples
    --------
    >>> sv.phantoms.t2_scan().shape
    (128, 128)
    """
    return stored.load("t2_scan").t2.values.astype(float)


def brain() -> np.ndarray:
    """A synthetic 98×116 T2 spin-echo slice, computed from the ICBM152 tissue maps.

    Each tissue gives ``PD (1 - exp(-TR/T1)) exp(-TE/T2)``, scaled so that pure fluid is 2000.

    Examples
    --------
    >>> sv.phantoms.brain().shape
    (98, 116)
    """
    return echoes([ECHO_MS])[0]


def echoes(times: ArrayLike) -> np.ndarray:
    """The synthetic :func:`brain` at each of these echo times in ms, shaped (echo, 98, 116).

    Examples
    --------
    >>> sv.phantoms.echoes([20, 40, 80]).shape
    (3, 98, 116)
    """

    def signal(tissue: str, echo: ArrayLike) -> np.ndarray:
        density, t1, t2 = TISSUES[tissue]
        return density * (1 - np.exp(-REPETITION_MS / t1)) * np.exp(-np.asarray(echo) / t2)

    fractions = stored.load("brain_tissues").fraction.astype(float)
    parts = [np.multiply.outer(signal(n, times), fractions.sel(tissue=n).values) for n in TISSUES]
    return np.sum(parts, axis=0) * BRIGHTEST / signal("fluid", ECHO_MS)


def noise_map(image: np.ndarray, q: float, snr: float, *, floor: float = 0.1) -> np.ndarray:
    """The paper's σ map: a central Gaussian bump of widths ``18q`` and ``23q`` pixels.

    σ falls to ``floor`` times its peak. ``snr`` is the mean signal over the mean σ, both taken
    where ``image`` is positive.

    Examples
    --------
    >>> sigma = sv.phantoms.noise_map(np.full((98, 116), 100.0), q=1, snr=4)
    >>> print(f"{sigma.mean():.0f}")
    25
    """
    if not (q > 0 and snr > 0 and 0 <= floor <= 1):
        raise ValueError("q and snr must be positive, and floor between 0 and 1")
    x, y = (np.arange(n) - (n - 1) / 2 for n in image.shape)
    bump = np.exp(-0.5 * ((x[:, None] / (18 * q)) ** 2 + (y / (23 * q)) ** 2))
    shape = floor + (1 - floor) * bump
    tissue = image > 0
    return shape * image[tissue].mean() / (snr * shape[tissue].mean())


def _pulse(phase: np.ndarray, centre: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * (np.sin(np.pi * (phase - centre)) / (np.pi * width)) ** 2)


def artery_radius(phase: np.ndarray) -> np.ndarray:
    """The lumen's radius in pixels, at phases in cycles: systole, a dicrotic notch, run-off."""
    return 9 + 1.6 * _pulse(phase, 0.22, 0.09) + 0.8 * _pulse(phase, 0.5, 0.11)


def artery(phase: np.ndarray | int = 50, *, rng: int = 0) -> np.ndarray:
    """A synthetic cine of an artery and a vein in textured tissue, shaped (time, 61, 61).

    ``phase`` is a number of evenly spaced frames, or their phases in cycles. The artery is
    centred on pixel (30, 26) and its lumen is near 100. ``rng`` seeds the tissue's texture.

    Examples
    --------
    >>> sv.phantoms.artery(20).shape
    (20, 61, 61)
    """
    if isinstance(phase, int | np.integer):
        phase = np.arange(phase) / phase
    phases = np.asarray(phase, float)
    t = phases[:, None, None]
    radius = artery_radius(t)

    def inside(signed_distance: np.ndarray) -> np.ndarray:
        return special.expit(-signed_distance / 0.4)

    texture = ndimage.gaussian_filter(np.random.default_rng(rng).standard_normal(ROWS.shape), 2)
    stretch = (radius - 9) * 9 / np.maximum(FROM_AXIS, 9) ** 2  # the tissue keeps its area
    source = [ROWS - stretch * (ROWS - 30), COLUMNS - stretch * (COLUMNS - 26)]
    frames = 35 + 6 * ndimage.map_coordinates(texture / texture.std(), source, mode="reflect")

    vein = np.hypot((ROWS - 18 - 0.8 * np.sin(2 * np.pi * t)) / 1.3, COLUMNS - 47) - 5
    frames += (62 + 12 * np.cos(2 * np.pi * (t - 0.7)) - frames) * inside(vein)
    frames += (15 - frames) * inside(FROM_AXIS - radius - 2.5)
    flow = _pulse(t, 0.14, 0.06) - 0.25 * _pulse(t, 0.36, 0.04) + 0.3 * _pulse(t, 0.48, 0.06)
    blood = 85 + 50 * flow * np.clip(1 - (FROM_AXIS / radius) ** 2, 0, None)
    return frames + (blood - frames) * inside(FROM_AXIS - radius)


def inflow(times: np.ndarray, period: float = 0.8) -> np.ndarray:
    """The flow out of a heart in mL/s, at times in s: 70 mL in the first 0.3 s of each beat.

    Examples
    --------
    >>> print(f"{sv.phantoms.inflow(np.arange(80) / 100).mean() * 0.8:.0f} mL")
    70 mL
    """
    volume = 70
    lasting = 0.3
    since = np.mod(times, period)
    return 2 * volume / lasting * np.sin(np.pi * since / lasting) ** 2 * (since < lasting)


def windkessel(
    times: np.ndarray,
    resistance: float = 1.05,
    compliance: float = 1.3,
    impedance: float = 0.0,
    period: float = 0.8,
) -> np.ndarray:
    """The pressure in mmHg that :func:`inflow` gives an elastic chamber with a narrow outlet.

    ``resistance`` is that of the outlet in mmHg·s/mL, and ``compliance`` is in mL/mmHg.
    ``impedance`` is a second resistance, at the inlet.

    Examples
    --------
    >>> pressure = sv.phantoms.windkessel(np.arange(80) / 100)
    >>> print(f"{pressure.max():.0f} over {pressure.min():.0f}")
    111 over 74
    """
    flows = np.fft.rfft(inflow(np.arange(256) / 256 * period, period), norm="forward")[:64]
    omegas = 2 * np.pi / period * np.arange(len(flows))
    pressures = flows * (impedance + resistance / (1 + 1j * omegas * resistance * compliance))
    return (np.exp(1j * np.multiply.outer(times, omegas)) @ (pressures * (1 + (omegas > 0)))).real


def womersley(distance: np.ndarray, radius: float, omega: float, viscosity: float) -> np.ndarray:
    """The velocity in a round tube under the pressure gradient exp(iωt), as a complex amplitude.

    Examples
    --------
    A steady flow is a parabola, whose peak is R²/4ν.

    >>> sv.phantoms.womersley(np.array([0, 1, 2]), radius=2, omega=0, viscosity=1).real
    array([1.  , 0.75, 0.  ])
    """
    within = np.minimum(distance, radius)
    if omega == 0:
        return (radius**2 - within**2) / (4 * viscosity) + 0j
    rate = np.sqrt(1j * omega / viscosity)
    return (1 - special.iv(0, rate * within) / special.iv(0, rate * radius)) / (1j * omega)


def pulsatile_flow(
    frames: int = 30, *, viscosity: float = 3.5, skew: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Womersley's flow in mm/s, shaped (time, 40, 40), and the fraction of each pixel in the lumen.

    The tube's radius is 4 mm, a pixel 0.3 mm and the cycle 1 s. ``viscosity`` is in mm²/s. A
    ``skew`` of 0.5 adds half the velocity at one side and takes half from the other, as a bend
    might, which the equation of a straight tube does not allow.

    Examples
    --------
    >>> velocity, lumen = sv.phantoms.pulsatile_flow()
    >>> print(velocity.shape, f"{lumen.sum() * 0.3**2:.1f} mm²")
    (30, 40, 40) 50.3 mm²
    """
    radius, fine = 4.0, 5
    rows, columns = 0.3 * ((np.indices((40 * fine, 40 * fine)) + 0.5) / fine - 20)
    distances, where = np.unique(np.hypot(rows, columns), return_inverse=True)

    def pixels(profile: np.ndarray, factor: np.ndarray | float = 1) -> np.ndarray:
        return (profile[where] * factor).reshape(40, fine, 40, fine).mean(axis=(1, 3))

    omegas = 2 * np.pi * np.arange(len(PRESSURES))
    tilt = 1 + skew * columns / radius
    shapes = [pixels(womersley(distances, radius, omega, viscosity), tilt) for omega in omegas]
    harmonics = PRESSURES * np.exp(1j * np.outer(np.arange(frames) / frames, omegas))
    lumen = pixels(np.clip(0.5 + (radius - distances) * fine / 0.3, 0, 1))
    return np.tensordot(harmonics, shapes, 1).real, lumen
