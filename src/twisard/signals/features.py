"""The features of a signal: its level and outline, its frequency bands, and its small patterns.

They depend only on the shape of the training signals, and not on their values, so they tell nothing of them.
The arithmetic is written out in one order, and ``export/runtime/signal.h`` repeats it to the last bit.

The patterns are those of MiniRocket (Dempster, Schmidt and Webb, 2021): the share of positions at which a
dilated filter of nine taps passes a threshold. Here a threshold is a multiple of the filter's mean size in
the same signal, in place of a quantile of the training signals.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from twisard.encoding.scaler import log2p
from twisard.limits import MAX_CHANNELS, MAX_SAMPLES
from twisard.native.jit import inline, kernel, read_only

MEAN, DEVIATION, LEAST, MOST, SKEW, KURTOSIS, N_MOMENTS = range(7)
"""Where a channel's features begin. Its outline follows, then its bands, and then its patterns."""
N_SEGMENTS = 8
"""The outline is the mean of each of so many equal parts."""
N_LINKS = 2
"""A channel is correlated with so many before it, which gives all the pairs of three axes."""
BAND_LEVEL, BAND_SPREAD, PER_BAND = 0, 1, 5
"""A band has its mean log energy, the spread of that, and each third of the signal against the whole."""
UNIT, LOUDEST = 2**16, 2**24
"""Standardised samples are whole numbers with this for one deviation, cut off so that no filter overflows."""
FINEST = 2.0**60
"""One over the least deviation that is told from none."""
FAINTEST_BAND = 1e6
"""One over the share of a channel's energy below which a band counts as silent: 60 dB."""
SILENCE = 64
"""The ends of a sound are cut off while they are so many times weaker than its peak: 36 dB."""
GAPS_ONE_IN = 4
"""Gaps are bridged by straight lines, unless more than one sample in so many is missing."""
THRESHOLD_UNIT = 256

_MOST_BANDS, _FEWEST_BANDS, _ALL_BANDS = 32, 4, 128
"""Bands for each channel, and for all of them together. Narrower ones are noisier, and gain nothing."""
_ALL_PATTERNS, _FEWEST_PATTERNS = 252, 12
"""Patterns for all channels together, and for each. More drown the bands when there are few signals."""
_N_DILATIONS = 12
_USUAL_FRAME, _LONGEST_FRAME, _SHORTEST_FRAME = 256, 2048, 4
"""A frame is at most half of a signal. A long signal has longer frames, to resolve its low frequencies."""
_WIDENING = 64
"""The last band is wider than the first by the frame's length over this, much as on the mel scale."""
_TAPS = np.array(list(combinations(range(9), 3)))
"""The three taps of each filter that weigh 2. The other six weigh -1."""


@dataclass(frozen=True)
class Features:
    """How a signal of some channels becomes a vector."""

    n_channels: int
    length: int
    """The usual number of samples, which sets the frames and dilations. A signal may have any."""
    n_bands: int
    n_patterns: int
    """These two are for each channel."""
    is_sound: bool
    """A sound loses the silence at its ends, and only one of its features depends on its loudness."""

    def __post_init__(self) -> None:
        counts = self.n_channels, self.length, self.n_bands, self.n_patterns
        if set(map(type, counts)) != {int} or type(self.is_sound) is not bool or min(counts) < 1:
            raise ValueError("the features of a signal are invalid")
        limits = MAX_CHANNELS, MAX_SAMPLES, min(self.frame // 2, _MOST_BANDS), _ALL_PATTERNS
        if any(count > limit for count, limit in zip(counts, limits, strict=True)):
            raise ValueError("the features of a signal are out of range")

    @classmethod
    def for_signals(cls, n_channels: int, length: int, is_sound: bool, most: int | None = None) -> "Features":
        """For signals of this usual shape, with fewer bands and patterns if there may be only ``most``."""
        n_bands = min(max(_ALL_BANDS // n_channels, _FEWEST_BANDS), _MOST_BANDS, _frame_for(length) // 2)
        n_patterns = max(_ALL_PATTERNS // n_channels, _FEWEST_PATTERNS)
        whole = cls(n_channels, length, n_bands, n_patterns, is_sound)
        if most is None or whole.width <= most:
            return whole
        thinned = n_channels * (PER_BAND * n_bands + n_patterns)
        share = max(1 - (whole.width - most) / thinned, 0)
        n_bands = max(int(share * n_bands), min(n_bands, _FEWEST_BANDS))
        n_patterns += (most - cls(n_channels, length, n_bands, n_patterns, is_sound).width) // n_channels
        return cls(n_channels, length, n_bands, min(max(n_patterns, 1), whole.n_patterns), is_sound)

    @property
    def per_channel(self) -> int:
        return self.first_pattern + self.n_patterns

    @property
    def first_pattern(self) -> int:
        return N_MOMENTS + N_SEGMENTS + PER_BAND * self.n_bands

    @cached_property
    def links(self) -> list[tuple[int, int]]:
        """The pairs of channels whose correlations end the vector."""
        return [(one, other) for other in range(self.n_channels) for one in range(other)[-N_LINKS:]]

    @property
    def width(self) -> int:
        return self.n_channels * self.per_channel + len(self.links)

    @property
    def frame(self) -> int:
        """The number of samples in each Fourier transform."""
        return _frame_for(self.length)

    @cached_property
    def edges(self) -> np.ndarray:
        """The first frequency bin of each band, and the end of the last."""
        ranks, n_bins = np.arange(self.n_bands + 1), self.frame // 2
        # Beyond the one bin that each must have, the widths grow in proportion to the rank.
        widening = max(self.frame // _WIDENING, 1) - 1
        totals = ranks * (2 * self.n_bands + widening * (ranks - 1))
        return np.asarray(1 + ranks + totals * (n_bins - self.n_bands) // totals[-1], np.int64)

    @cached_property
    def cosines(self) -> np.ndarray:
        """One turn in ``frame`` steps, rounded so that every library's cosine gives the same."""
        turn = np.cos(np.arange(self.frame) * (2 * np.pi / self.frame))
        return np.asarray(np.round(turn * 2**14) / 2**14 + 0.0, np.float32)

    @cached_property
    def patterns(self) -> np.ndarray:
        """(channels * patterns, 5): the dilation, the three taps and the threshold, by rising dilation."""
        widest = max((self.length - 1) // 8, 1)
        dilations = np.unique((widest ** np.linspace(0, 1, _N_DILATIONS) + 1e-6).astype(np.int64))
        numbers = np.arange(self.n_channels * self.n_patterns)
        # Steps of the golden ratio spread both evenly, over any stretch of the numbers.
        levels = 2 * (numbers * 40503 % 2**16) - 2**16
        thresholds = 2 * THRESHOLD_UNIT * levels * np.abs(levels) // 2**32
        which = numbers % self.n_patterns * len(dilations) // self.n_patterns
        return np.column_stack([dilations[which], _TAPS[numbers * 37 % len(_TAPS)], thresholds])

    def describe(self, samples: np.ndarray, vector: np.ndarray) -> None:
        """Write the features of ``samples``, (channels, samples), to ``vector``, (width,) of float64.

        They are all NaN if the signal has no sample, too many gaps, or an infinity.
        """
        samples, margin = read_only(samples.astype(np.float64, copy=False)), 4 * int(self.patterns[-1, 0])
        levels = np.zeros((self.n_channels, samples.shape[1] + 2 * margin), np.int32)
        scratch = np.empty((2, samples.shape[1]), np.int32), np.empty((2, self.frame), np.float32)
        tables = self.edges, self.cosines, self.patterns
        if not _describe(samples, self.is_sound, *tables, margin, levels, *scratch, vector):
            vector[:] = np.nan


def _frame_for(length: int) -> int:
    longest = min(length // 2, max(_USUAL_FRAME, length // 8), _LONGEST_FRAME)
    return 1 << (max(longest, _SHORTEST_FRAME).bit_length() - 1)


@inline
def _bounds(samples: np.ndarray, is_sound: bool) -> tuple[int, int]:
    """Where a signal starts and stops, without the gaps at its ends or, in a sound, the silence."""
    quiet, start, stop = 0.0, samples.shape[1], 0
    for channel in range(len(samples) if is_sound else 0):
        for value in samples[channel]:
            quiet = abs(value) if abs(value) > quiet else quiet
    for channel in range(len(samples)):
        first, last = 0, samples.shape[1]
        while first < last and not abs(samples[channel, first]) >= quiet / SILENCE:
            first += 1
        while first < last and not abs(samples[channel, last - 1]) >= quiet / SILENCE:
            last -= 1
        if first < last:
            start, stop = min(start, first), max(stop, last)
    return start, stop


@inline
def _standardize(samples: np.ndarray, levels: np.ndarray) -> tuple[float, float]:
    """Write one channel as whole numbers, and give its mean and deviation, or NaN if it has too many gaps."""
    origin, total, squares, count = np.nan, 0.0, 0.0, 0
    for value in samples:
        if value == value:
            origin = origin if count else value  # Measured from a sample, a constant channel is exactly 0.
            total, count = total + (value - origin), count + 1
    if GAPS_ONE_IN * (len(samples) - count) > len(samples):
        return np.nan, np.nan
    mean = origin + total / count
    for value in samples:
        if value == value:
            squares += (value - mean) * (value - mean)
    deviation, last = math.sqrt(squares / count), -1
    if not deviation < np.inf:
        return np.nan, np.nan
    scale = UNIT / deviation if deviation * FINEST > 1 else 0.0
    for at in range(len(samples)):
        if samples[at] == samples[at]:
            levels[at] = np.int32(min(max((samples[at] - mean) * scale, -LOUDEST), LOUDEST))
            before = np.float64(levels[at if last < 0 else last])
            for gap in range(last + 1, at):
                levels[gap] = np.int32(before + (levels[at] - before) * (gap - last) / (at - last))
            last = at
    for gap in range(last + 1, len(samples)):
        levels[gap] = levels[last]
    return mean, deviation


@inline
def _add_outline(levels: np.ndarray, mean: float, deviation: float, is_sound: bool, out: np.ndarray) -> None:
    least, most, cubes, fourths, count = 0.0, 0.0, 0.0, 0.0, len(levels)
    for level in levels:
        value = level / UNIT
        least, most = min(least, value), max(most, value)
        cubes, fourths = cubes + value * value * value, fourths + (value * value) * (value * value)
    out[DEVIATION], out[LEAST], out[MOST] = log2p(min(deviation, FINEST) * FINEST), least, most
    out[SKEW], out[KURTOSIS] = cubes / count, log2p(fourths / count)
    if is_sound:  # Its offset is the microphone's.
        mean, deviation = 0.0, 1.0
    out[MEAN] = mean
    for segment in range(N_SEGMENTS):
        start, total = segment * count // N_SEGMENTS, 0
        stop = max((segment + 1) * count // N_SEGMENTS, start + 1)
        for level in levels[start:stop]:
            total += level
        out[N_MOMENTS + segment] = mean + deviation * (total / (stop - start) / UNIT)


@inline
def _transform(levels: np.ndarray, cosines: np.ndarray, real: np.ndarray, imaginary: np.ndarray) -> None:
    """The Fourier transform of the first samples under a Hann window, by Cooley and Tukey's halving."""
    size, place, half = len(cosines), 0, 1
    for at in range(size):  # Each sample goes to the place whose bits are its own in reverse.
        value = np.float32(levels[at]) if at < len(levels) else np.float32(0)
        real[place], imaginary[place], bit = value * (np.float32(1) - cosines[at]), 0, size >> 1
        while place & bit:
            place, bit = place ^ bit, bit >> 1
        place |= bit
    while half < size:
        for offset in range(half):
            turn = offset * (size // (2 * half))
            cosine, sine = cosines[turn], cosines[turn + size // 4]
            for first in range(offset, size, 2 * half):
                one, other = np.uint64(first), np.uint64(first + half)
                along = real[other] * cosine - imaginary[other] * sine
                across = real[other] * sine + imaginary[other] * cosine
                real[other], imaginary[other] = real[one] - along, imaginary[one] - across
                real[one], imaginary[one] = real[one] + along, imaginary[one] + across
        half *= 2


@inline
def _add_bands(
    levels: np.ndarray, edges: np.ndarray, cosines: np.ndarray, spectrum: np.ndarray, out: np.ndarray
) -> None:
    """Frames overlap by about half, and their number is a multiple of three."""
    size, real, imaginary = len(cosines), spectrum[0], spectrum[1]
    spare = max(len(levels) - size, 0)
    third = (2 * spare // size + 3) // 3
    scale = FAINTEST_BAND / (0.75 * size * size * UNIT * UNIT)
    for at in range(PER_BAND * (len(edges) - 1)):
        out[at] = 0.0
    for frame in range(3 * third):
        _transform(levels[frame * spare // (3 * third - 1) :], cosines, real, imaginary)
        for band in range(len(edges) - 1):
            energy = np.float32(0)
            for at in range(edges[band], edges[band + 1]):
                energy += real[at] * real[at] + imaginary[at] * imaginary[at]
            level = log2p(np.float64(energy) * scale)
            out[PER_BAND * band + BAND_SPREAD] += level * level
            out[PER_BAND * band + 2 + frame // third] += level
    for at in range(0, PER_BAND * (len(edges) - 1), PER_BAND):
        mean = out[at + BAND_LEVEL] = (out[at + 2] + out[at + 3] + out[at + 4]) / (3 * third)
        out[at + BAND_SPREAD] = math.sqrt(max(out[at + BAND_SPREAD] / (3 * third) - mean * mean, 0.0))
        for part in range(at + 2, at + PER_BAND):
            out[part] = out[part] / third - mean


@inline
def _add_patterns(
    padded: np.ndarray, margin: int, count: int, patterns: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """``padded`` is one channel between margins of zeros."""
    sums, outputs, summed = scratch[0], scratch[1], 0
    for number in range(len(patterns)):
        dilation, threshold = patterns[number, 0], patterns[number, 4]
        start = margin - 4 * dilation
        if dilation != summed:
            for at in range(count):
                sums[at] = 0
            for tap in range(9):
                shifted = padded[start + tap * dilation :]
                for at in range(count):
                    sums[at] += shifted[at]
            summed = dilation
        first = padded[start + patterns[number, 1] * dilation :]
        second = padded[start + patterns[number, 2] * dilation :]
        third = padded[start + patterns[number, 3] * dilation :]
        size, passed = 0, np.int32(0)
        for at in range(count):
            outputs[at] = output = np.int32(3 * (first[at] + second[at] + third[at]) - sums[at])
            size += np.uint32(abs(output))  # type: ignore[assignment]
        bound = np.int32(size / count * threshold / THRESHOLD_UNIT)
        for at in range(count):
            passed = np.int32(passed + (outputs[at] > bound))
        out[number] = passed / count


@kernel
def _describe(
    samples: np.ndarray,
    is_sound: bool,
    edges: np.ndarray,
    cosines: np.ndarray,
    patterns: np.ndarray,
    margin: int,
    levels: np.ndarray,
    scratch: np.ndarray,
    spectrum: np.ndarray,
    vector: np.ndarray,
) -> bool:
    """Whether the signal could be described. ``levels`` is zeros, of shape (channels, samples + margins)."""
    start, stop = _bounds(samples, is_sound)
    count, n_patterns, at = stop - start, len(patterns) // len(samples), 0
    if count <= 0:
        return False
    for channel in range(len(samples)):
        own = levels[channel, margin : margin + count]
        mean, deviation = _standardize(samples[channel, start:stop], own)
        if mean != mean:
            return False
        _add_outline(own, mean, deviation, is_sound, vector[at:])
        at += N_MOMENTS + N_SEGMENTS
        _add_bands(own, edges, cosines, spectrum, vector[at:])
        at += PER_BAND * (len(edges) - 1)
        its_patterns = patterns[channel * n_patterns : (channel + 1) * n_patterns]
        _add_patterns(levels[channel], margin, count, its_patterns, scratch, vector[at:])
        at += n_patterns
    for channel in range(len(samples)):
        for other in range(max(channel - N_LINKS, 0), channel):
            total = 0
            for place in range(margin, margin + count):
                total += np.int64(levels[channel, place]) * levels[other, place]
            vector[at], at = total / count / UNIT / UNIT, at + 1
    return True
