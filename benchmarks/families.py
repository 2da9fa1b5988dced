"""Families of synthetic images that are hard to denoise blindly.

Each function draws one member, with its period, angle, count level, background or crop at random,
and returns the noisy image and its truth.
"""

import io
from collections.abc import Callable

import numpy as np
import PIL.Image
from scipy import ndimage, signal
from skimage import data, transform

from . import cases
from .noisy import draws

Pair = tuple[np.ndarray, np.ndarray]
SIDE = 128


def _turned(rng: np.random.Generator, zoom: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates that are upright, or turned by any angle."""
    angle = rng.choice([0, rng.uniform(0, np.pi / 2)])
    rows, columns = np.indices((SIDE * zoom,) * 2) / zoom
    places = (rows + 1j * columns) * np.exp(1j * angle)
    return places.real, places.imag


def crop(picture: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    first = rng.integers(np.subtract(picture.shape[:2], side) + 1)
    return picture[*map(slice, first, first + side)]


def _picture(rng: np.random.Generator) -> np.ndarray:
    pictures = cases.validation_pictures()
    return pictures[rng.choice(["camera", "coins", "cell", "brain"])][:SIDE, :SIDE]


def cells(rng: np.random.Generator, count: int, side: int = SIDE) -> np.ndarray:
    """Textured discs whose brightness is about 1, on a field of zeros."""
    image, (rows, columns) = np.zeros((side, side)), np.indices((side, side))
    for _ in range(count):
        row, column = rng.uniform(0, side, 2)
        disc = np.hypot(rows - row, columns - column) < rng.uniform(4, 9)
        image = np.maximum(image, disc * rng.uniform(0.4, 1))
    texture = ndimage.gaussian_filter(rng.standard_normal(image.shape), 1.5)
    return ndimage.gaussian_filter(image * (1 + 0.15 * texture / texture.std()), 1).clip(0)


def _camera(photons: np.ndarray, gain: float, offset: float, rng: np.random.Generator) -> Pair:
    """What a camera with some read noise records, and its expected value."""
    read = draws(rng)[0](0.5, 3) * rng.standard_normal(photons.shape)
    return np.round(gain * (rng.poisson(photons) + read)) + offset, gain * photons + offset


def chessboard(rng: np.random.Generator) -> Pair:
    """Squares of 1 to 8 pixels, whose edges are sharp or averaged over each pixel."""
    zoom, side = rng.choice([1, 4]), rng.integers(1, 9)
    down, across = _turned(rng, zoom)
    truth = transform.downscale_local_mean(1000.0 * ((down // side + across // side) % 2), zoom)
    return cases.gaussian(draws(rng)[0](5, 100))(truth, rng)


def grating(rng: np.random.Generator) -> Pair:
    """A sine or a square wave of any period, alone or over a picture."""
    between, one_of = draws(rng)
    wave = one_of(np.sign, np.asarray)(np.sin(2 * np.pi * _turned(rng)[0] / between(2.1, 12) + 1))
    truth = 500 + between(30, 500) * wave + one_of(0, 1) * _picture(rng)
    return cases.gaussian(between(10, 60))(truth, rng)


def bayer(rng: np.random.Generator) -> Pair:
    """A camera's raw colour mosaic, with photon noise."""
    between, one_of = draws(rng)
    colours = transform.downscale_local_mean(one_of(data.coffee, data.rocket)(), (2, 2, 1))
    filters = np.add.outer(*[np.arange(SIDE) % 2] * 2)[..., None]
    mosaic = np.take_along_axis(crop(colours, SIDE, rng) * [0.6, 1, 0.5], filters, 2)[..., 0]
    truth = mosaic * between(30, 5000) / mosaic.mean()
    return rng.poisson(truth).astype(float), truth


def dark_field(rng: np.random.Generator) -> Pair:
    """Photon counts from a few cells, and almost none between them."""
    between = draws(rng)[0]
    truth = between(3, 100) * cells(rng, rng.integers(4, 25)) + between(0.003, 0.5)
    return rng.poisson(truth).astype(float), truth


def flat_fielded(rng: np.random.Generator) -> Pair:
    """Small counts, divided by a smooth shading, so that they are no longer whole numbers."""
    between = draws(rng)[0]
    truth = between(1, 10) * (0.05 + cells(rng, 20))
    shading = np.exp(-np.sum((np.indices(truth.shape) / SIDE - 0.5) ** 2, axis=0) * between(0.2, 2))
    return rng.poisson(truth * shading) / shading, truth


def eight_bit_confocal(rng: np.random.Generator) -> Pair:
    """Bright cells, and a background whose noise is below one step of rounding."""
    between = draws(rng)[0]
    gain, offset = between(2, 12), rng.uniform(3, 8)
    signal = between(60, 150) * cells(rng, rng.integers(3, 12), 160)
    noisy = gain * rng.poisson(signal / gain) + between(0.2, 0.7) * rng.standard_normal(
        signal.shape
    )
    return np.round(noisy + offset).clip(0, 255), signal + offset


def saturated_cells(rng: np.random.Generator) -> Pair:
    """Photon counts in 8 bits, which the brightest cells exceed. The truth is their mean."""
    between, one_of = draws(rng)
    gain = one_of(1, 1, 3)
    photons = (between(280, 500) * cells(rng, rng.integers(15, 40)) + between(5, 15)) / gain
    frames = np.minimum(gain * rng.poisson(photons, (101, *photons.shape)), 255.0)
    return frames[0], frames[1:].mean(axis=0)


def smeared_counts(rng: np.random.Generator) -> Pair:
    """Cells on a dim background, whose counts a slow detector smears along the scan line."""
    between = draws(rng)[0]
    photons, lag = between(25, 80) * cells(rng, 25) + between(3, 10), rng.uniform(0.3, 0.7)
    noisy, truth = signal.lfilter([1 - lag], [1, -lag], [rng.poisson(photons), photons])[..., 12:]
    return noisy, truth


def filtered_counts(rng: np.random.Generator) -> Pair:
    """Counts that a detector has blurred, or that were shifted by a part of a pixel."""
    between, one_of = draws(rng)
    photons = between(20, 1000) * (cells(rng, rng.integers(10, 40)) + between(0.02, 0.2))
    pair = np.array([rng.poisson(photons), photons])
    blurred = ndimage.gaussian_filter(pair, between(0.45, 1), axes=(1, 2))
    shifted = ndimage.shift(pair, (0, *rng.uniform(0.15, 0.5, 2)), order=1, mode="mirror")
    noisy, truth = one_of(blurred, shifted)
    return noisy, truth


def inverted_counts(rng: np.random.Generator) -> Pair:
    """Bright structures as a negative, in which the darkest pixels are the noisiest."""
    noisy, truth = bright_structures(rng)
    return 65535 - noisy, 65535 - truth


def registered(rng: np.random.Generator) -> Pair:
    """A brain that was masked and then resampled, which leaves a ripple in its zero background."""
    brain = cases.brain()
    pair = np.array(cases.gaussian(draws(rng)[0](50, 150))(brain, rng)) * (brain > 200)
    turned = ndimage.rotate(pair, rng.uniform(0, 20), (1, 2), reshape=False)
    noisy, truth = (ndimage.shift(each, (0.3, 0.4)) for each in turned)
    return noisy, truth


def fluorescence_crop(rng: np.random.Generator) -> Pair:
    """A small crop, whose dim background can resemble the air of a magnitude image."""
    between = draws(rng)[0]
    gain, truth = between(3, 20), between(10, 60) * cells(rng, 3, 48) + between(2, 8)
    return rng.gamma(2 * rng.poisson(truth), gain / 2), gain * truth


def bright_structures(rng: np.random.Generator) -> Pair:
    """Beads, fibres or a few cells on a camera. They hold most of its noise, and no flat patch."""
    between, one_of = draws(rng)
    beads = (rng.random((SIDE, SIDE)) < between(0.001, 0.02)) * rng.lognormal(0, 0.5, (SIDE, SIDE))
    field = ndimage.gaussian_filter(rng.standard_normal(beads.shape), between(5, 12))
    fibres = 1.0 * (ndimage.morphological_gradient(1 * (field > field.std()), 2) > 0)
    pattern = ndimage.gaussian_filter(one_of(beads, fibres, cells(rng, 4)), between(1, 2))
    gain, truth = between(0.5, 8), between(30, 3000) * pattern / pattern.max() + between(0.5, 50)
    return _camera(truth, gain, 100, rng)


def resampled_magnitude(rng: np.random.Generator) -> Pair:
    """A magnitude image in which a few dark pixels are just below zero."""
    between, one_of = draws(rng)
    noisy, truth = cases.coils(between(60, 180), one_of(1, 1, 4))(cases.brain(), rng)
    noisy.flat[np.argsort(noisy, axis=None)[: one_of(1, 5)]] = -between(0.001, 3)
    return noisy, truth


def emission_slice(rng: np.random.Generator) -> Pair:
    """A small slice with smooth noise that grows with the activity, as in PET."""
    between = draws(rng)[0]
    truth = ndimage.gaussian_filter(cases.brain()[::2, ::2], 1) + between(5, 100)
    field = ndimage.gaussian_filter(rng.standard_normal(truth.shape), between(0.7, 1))
    return truth + between(2, 6) * np.sqrt(truth) * field / field.std(), truth


def coarse_slice(rng: np.random.Generator) -> Pair:
    """A clean MR slice of low resolution, as in fMRI, whose tissue has detail in every pixel."""
    between, one_of = draws(rng)
    side = one_of(64, 64, 96)
    rows, columns = np.indices((3 * side,) * 2) / (1.5 * side) - 1
    head = np.hypot(rows / rng.uniform(0.7, 1), columns) < rng.uniform(0.4, 0.8)
    detail = _power_law(rng.standard_normal(head.shape), rng.uniform(1, 1.5), 0.01)
    tissue = 1000 * head * (1 + between(0.1, 0.4) * detail / detail.std())
    truth = np.abs(signal.resample(signal.resample(tissue, side), side, axis=1))
    noisy, truth = cases.coils(between(0.5, 8), 1)(truth, rng)
    return noisy.round(), truth


def jpeg(rng: np.random.Generator) -> Pair:
    between = draws(rng)[0]
    truth, file = 30 + _picture(rng) / 10, io.BytesIO()
    noisy = cases.gaussian(between(5, 15))(truth, rng)[0].round().clip(0, 255)
    PIL.Image.fromarray(noisy.astype("u1")).save(file, "JPEG", quality=int(between(45, 90)))
    return np.asarray(PIL.Image.open(file), float), truth.clip(0, 255)


def scmos(rng: np.random.Generator) -> Pair:
    """Photon noise, and a read noise of its own for each pixel."""
    truth = draws(rng)[0](3, 40) * _picture(rng) / cases.TISSUE
    read = 1.5 * rng.lognormal(0, rng.uniform(0.4, 0.8), truth.shape)
    return rng.poisson(truth) + read * rng.standard_normal(truth.shape) + 100, truth + 100


def ultrasound(rng: np.random.Generator) -> Pair:
    """The logarithm of speckle that is several pixels wide."""
    between = draws(rng)[0]
    truth, widths = np.log(_picture(rng).clip(0) + 50), (0, between(0.5, 1), between(0.8, 1.8))
    field = ndimage.gaussian_filter(rng.standard_normal((2, *truth.shape)), widths)
    speckle = np.log(np.hypot(*field))
    return truth + speckle - speckle.mean(), truth


def sector_scan(rng: np.random.Generator) -> Pair:
    """Ultrasound as it is displayed: interpolated onto a fan, in 8 bits."""
    rows, columns = np.indices((180, 220))
    places = rows + 10 + 1j * (columns - 110)
    beams = [(np.abs(places) - 25) / 165, np.angle(places) / rng.uniform(1, 1.5) + 0.5]
    noisy, truth = (
        ndimage.map_coordinates(np.clip(40 * (each - 2), 0, 255), np.multiply(beams, 127), order=1)
        for each in ultrasound(rng)
    )
    return noisy.round(), truth


def dim_background(rng: np.random.Generator) -> Pair:
    """Cells on a background as skewed as a magnitude's air: of an amplifying camera, or speckle."""
    between, one_of = draws(rng)
    truth = between(2, 20) * (1 + between(2, 15) * cells(rng, int(between(4, 30))))
    pulses = one_of(1, 3)
    amplified = rng.gamma(pulses * rng.poisson(truth), 1 / pulses)
    return one_of(
        amplified, amplified, truth * rng.rayleigh(np.sqrt(2 / np.pi), truth.shape)
    ), truth


def diffuse_background(rng: np.random.Generator) -> Pair:
    """Cells that are little brighter than the fluorescence around them, on a camera with a gain."""
    between = draws(rng)[0]
    gain = between(1.5, 4)
    truth = between(10, 200) * (1 + between(0.5, 8) * cells(rng, int(between(4, 30))))
    return _camera(truth, gain, 0, rng)


def tomogram(rng: np.random.Generator) -> Pair:
    """Filtered back-projection of X-ray counts, whose noise is streaked in the air."""
    between, one_of = draws(rng)
    rows, columns = np.indices((160, 160)) / 80 - 1
    body = np.hypot(rows / rng.uniform(0.6, 0.9), columns / 0.9) < 1
    attenuation = between(0.03, 0.05) * ndimage.gaussian_filter(
        body * (1 + cells(rng, 12, 160) / 4), 1
    )
    angles = np.arange(240) * 0.75
    lines = transform.radon(attenuation, angles, circle=True)
    photons, window = between(5e3, 1e5), one_of("shepp-logan", "cosine", "hann")
    measured = -np.log(rng.poisson(photons * np.exp(-lines)).clip(1) / photons)
    noisy, truth = (
        transform.iradon(each, angles, filter_name=window) for each in (measured, lines)
    )
    return noisy, truth


def abdominal_slice(rng: np.random.Generator) -> Pair:
    """A CT slice in whole Hounsfield units, whose noise is faint beside its bone and its gas."""
    between, one_of = draws(rng)
    places = np.tensordot([1, 1j], np.indices((160, 160)) / 80 - 1, 1)
    body = np.hypot(places.real / rng.uniform(0.55, 0.9), places.imag / rng.uniform(0.6, 0.9)) < 1
    bone, gas = abs(places - rng.uniform(0.1, 0.4)) < 0.1, abs(places + 0.25j) < 0.2
    density = body * (1 + between(0.03, 0.2) * cells(rng, 14, 160) + 0.8 * bone - 0.75 * gas)
    water, angles = between(0.02, 0.045), np.arange(240) * 0.75
    lines = transform.radon(water * ndimage.gaussian_filter(density, 0.6), angles)
    photons, window = between(2e4, 2e6), one_of("ramp", "shepp-logan", "cosine", "hamming", "hann")
    measured = -np.log(rng.poisson(photons * np.exp(-lines)).clip(1) / photons)
    noisy, truth = (
        1000 * (transform.iradon(each, angles, filter_name=window) / water - 1)
        for each in (measured, lines)
    )
    return noisy.round(), truth


def smeared_lines(rng: np.random.Generator) -> Pair:
    """Gaussian noise that a slow amplifier smears along the scan line, as in an SEM."""
    truth, lag = 50 + 60 * cells(rng, 14), rng.uniform(0.4, 0.85)
    noise = signal.lfilter([1], [1, -lag], draws(rng)[0](2, 15) * rng.standard_normal(truth.shape))
    return truth + noise, truth


def bright_pixels(rng: np.random.Generator) -> Pair:
    """Single pixels that are far brighter than the picture, and are no noise."""
    between = draws(rng)[0]
    picture = _picture(rng)
    truth = np.where(rng.random(picture.shape) < between(0.002, 0.1), between(1500, 5000), picture)
    return cases.gaussian(between(15, 100))(truth, rng)


def exported(rng: np.random.Generator) -> Pair:
    """Counts as they are saved for display: in 8 bits, through a window and perhaps a gamma."""
    between, one_of = draws(rng)
    counts = between(3, 200) * _picture(rng).clip(0) / cases.TISSUE + 1
    low, high = np.quantile(counts, [rng.uniform(0, 0.3), rng.uniform(0.8, 1)])
    grey = np.interp(rng.poisson(counts, (100, *counts.shape)), [low, high], [0, 1])
    frames = np.round(255 * grey ** one_of(1, 0.45))
    return frames[0], frames[1:].mean(axis=0)


def _detected(pattern: np.ndarray, rng: np.random.Generator) -> Pair:
    """A pattern that fills the image, as a camera sees it: with white noise, photons or both."""
    between, one_of = draws(rng)
    truth = 400 * (pattern - pattern.min()) / pattern.std() + between(10, 300)
    count = between(3, 300)
    add = one_of(
        cases.gaussian(between(15, 200)), cases.photons(count), cases.photons(count, 2, 100)
    )
    return add(truth, rng)


def puncta(rng: np.random.Generator) -> Pair:
    """Bright or dark spots, so dense that little background shows, as of synapses or vesicles."""
    between, one_of = draws(rng)
    width, shape = between(1, 2.5), (SIDE, SIDE)
    points = (rng.random(shape) < between(0.01, 0.2) / width**2) * rng.lognormal(0, 0.3, shape)
    return _detected(one_of(1, 1, -1) * ndimage.gaussian_filter(points, width), rng)


def texture(rng: np.random.Generator) -> Pair:
    """A random field: grains or fibres, a mesh, or struts as in trabecular bone."""
    between, one_of = draws(rng)
    widths = between(1.2, 3) * np.array([1, one_of(1, 1, 3)])
    field = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), widths)
    field /= field.std()
    pattern = one_of(field, 1.0 * (abs(field) < 0.3), 1.0 * (field > 0.4))
    return _detected(ndimage.gaussian_filter(pattern, between(0.8, 1.5)), rng)


def cell_sheet(rng: np.random.Generator) -> Pair:
    """The membranes of packed cells, as in an epithelium."""
    between = draws(rng)[0]
    others = rng.random((SIDE, SIDE)) > between(0.003, 0.03)
    rows, columns = ndimage.distance_transform_edt(others, None, False, return_indices=True)
    borders = ndimage.morphological_gradient(rows * SIDE + columns, 2) > 0
    return _detected(ndimage.gaussian_filter(1.0 * borders, between(0.8, 1.5)), rng)


def filtered_texture(rng: np.random.Generator) -> Pair:
    """A texture that fills the image, whose noise went through a filter too."""
    between, one_of = draws(rng)
    pattern = one_of(puncta, texture, cell_sheet)(rng)[1]
    add = cases.filtered(between(25, 120), one_of("zero-filled", "apodised"))
    return add(400 * pattern / pattern.std(), rng)


def sharp_spots(rng: np.random.Generator) -> Pair:
    """Points of very unequal brightness, which the optics spread over little more than a pixel."""
    between, shape = draws(rng)[0], (SIDE, SIDE)
    points = (rng.random(shape) < between(0.003, 0.05)) * rng.lognormal(0, 1.2, shape)
    return _detected(ndimage.gaussian_filter(points, between(0.4, 0.8)), rng)


def _power_law(field: np.ndarray, power: float, lowest: float) -> np.ndarray:
    frequency = np.hypot(*np.ix_(*map(np.fft.fftfreq, field.shape))) + lowest
    return np.fft.ifft2(np.fft.fft2(field) / frequency**power).real


def rough_tissue(rng: np.random.Generator) -> Pair:
    """A subject with a power-law spectrum up to the highest frequency, beside quiet air."""
    between, one_of = draws(rng)
    shape = (one_of(96, SIDE, 192),) * 2
    inside = np.hypot(*(np.indices(shape) / shape[0] - 0.5)) < rng.uniform(0.25, 0.45)
    detail = _power_law(rng.standard_normal(shape), rng.uniform(0.8, 1.6), 0.05)
    tissue = 1000 * (1 + between(0.03, 0.25) * detail / detail.std())
    return cases.gaussian(between(1, 15))(tissue * ndimage.gaussian_filter(1.0 * inside, 1), rng)


def fractal(rng: np.random.Generator) -> Pair:
    """A Gaussian field whose spectrum is a power of the frequency."""
    field = rng.standard_normal((SIDE, SIDE))
    return _detected(_power_law(field, rng.uniform(1, 2), 0.01), rng)


def fine_grain(rng: np.random.Generator) -> Pair:
    """A Gaussian field whose grain is about a pixel wide, which is just what filtered noise is."""
    field = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), draws(rng)[0](0.6, 1.2))
    return _detected(field, rng)


def mammogram(rng: np.random.Generator) -> Pair:
    """X-ray counts behind a fractal tissue, which the detector blurs together with their noise."""
    between = draws(rng)[0]
    tissue = _power_law(rng.standard_normal((192, 192)), 1.5, 0.005)
    counts, blur = between(500, 20000) * np.exp(-0.15 * tissue / tissue.std()), between(0.5, 0.8)
    noisy, truth = (
        ndimage.gaussian_filter(1.0 * each, blur) for each in (rng.poisson(counts), counts)
    )
    return noisy, truth


def _with_faint_noise(truth: np.ndarray, rng: np.random.Generator) -> Pair:
    """White or zero-filled noise, from a twentieth of the image's own spread to all of it."""
    between, one_of = draws(rng)
    sigma = between(0.05, 1) * truth.std()
    white = cases.gaussian(sigma)
    return one_of(white, white, cases.filtered(sigma, "zero-filled"))(truth, rng)


def sharp_texture(rng: np.random.Generator) -> Pair:
    """A photograph of grass or gravel, whose detail reaches the highest frequency."""
    one_of = draws(rng)[1]
    picture = transform.downscale_local_mean(one_of(data.grass, data.gravel)(), one_of(1, 2, 3))
    return _with_faint_noise(crop(picture[:-1, :-1], one_of(96, 128, 160), rng), rng)


def _unit_field(width: float, rng: np.random.Generator) -> np.ndarray:
    """A smooth random field, on a grid twice as fine as an image's."""
    field = ndimage.gaussian_filter(rng.standard_normal((2 * SIDE,) * 2), width, mode="wrap")
    return field / field.std()


def membranes(rng: np.random.Generator) -> Pair:
    """Thin dark lines over a grainy cytoplasm, as in an electron micrograph."""
    between = draws(rng)[0]
    lines = np.exp(-((_unit_field(between(6, 18), rng) / 0.15) ** 2))
    fine = 160 + 12 * _unit_field(between(1, 3), rng) - 90 * lines
    blurred = ndimage.gaussian_filter(fine, between(0.7, 2))
    return _with_faint_noise(transform.downscale_local_mean(blurred, 2), rng)


def capillaries(rng: np.random.Generator) -> Pair:
    """A dense net of thin bright vessels, as in angiography, whose detail resembles photons."""
    between = draws(rng)[0]
    field = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), between(1.5, 3))
    vessels = ndimage.gaussian_filter(1.0 * (abs(field) < 0.2 * field.std()), between(0.5, 0.8))
    return cases.gaussian(between(3, 20))(10 + 100 * vessels, rng)


def striations(rng: np.random.Generator) -> Pair:
    """Stripes whose phase wanders, as in muscle, so that they make no narrow spectral peak."""
    between = draws(rng)[0]
    phase = between(0.6, 2) * _turned(rng, 2)[0]
    phase += between(0.5, 4) * _unit_field(between(5, 20), rng)
    return _with_faint_noise(transform.downscale_local_mean(120 + 50 * np.sin(phase), 2), rng)


# One image cannot always tell these from noise, so they show the harm that remains.
LOOK_ALIKES = [
    filtered_texture,
    sharp_spots,
    fractal,
    mammogram,
    coarse_slice,
    rough_tissue,
    fine_grain,
    sharp_texture,
    membranes,
    striations,
    capillaries,
]
FAMILIES: list[Callable[[np.random.Generator], Pair]] = [
    chessboard,
    grating,
    bayer,
    dark_field,
    flat_fielded,
    eight_bit_confocal,
    fluorescence_crop,
    resampled_magnitude,
    emission_slice,
    jpeg,
    scmos,
    ultrasound,
    dim_background,
    diffuse_background,
    tomogram,
    bright_pixels,
    exported,
    puncta,
    texture,
    cell_sheet,
    bright_structures,
    sector_scan,
    saturated_cells,
    smeared_counts,
    registered,
    filtered_counts,
    inverted_counts,
    abdominal_slice,
    smeared_lines,
]


def members(family: Callable[[np.random.Generator], Pair], seeds: range) -> list[cases.Case]:
    name = family.__name__.replace("_", " ")
    return [cases.Case(name, *family(np.random.default_rng([77, seed]))) for seed in seeds]
