"""Fourier transforms and windows, against NumPy."""

import numpy as np
import pytest

import rushlight as torch
from differences import assert_derivatives
from helpers import assert_close, name_of, sample, to_numpy
from rushlight import fft

pytestmark = pytest.mark.once

NAMES = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


def signal(shape, name="rfft", dtype=torch.float64):
    if name not in ("rfft", "ihfft"):
        dtype = torch.promote_types(dtype, torch.complex64)
    return torch.tensor(sample(shape, dtype), dtype=dtype)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("norm", [None, "forward", "ortho"])
def test_one_dimension(name, dtype, norm):
    for x in (signal((5, 9, 6), name, dtype)[::-1], signal((5, 9, 6), dtype=dtype)):
        for n, dim in [(None, -1), (None, 1), (1, 0), (4, 1), (53, 2)]:
            expected = getattr(np.fft, name)(x.numpy(), n, dim, norm)
            assert_close(getattr(fft, name)(x, n, dim, norm), expected, scale=200)


@pytest.mark.parametrize("name", NAMES[:4])
def test_several_dimensions(name):
    x = signal((3, 4, 5), name)
    assert_close(getattr(fft, name + "2")(x), getattr(np.fft, name + "2")(x.numpy()), scale=100)
    expected = getattr(np.fft, name + "n")(x.numpy(), (6, 3), (2, 0))
    assert_close(getattr(fft, name + "n")(x, (6, 3), (2, 0)), expected, scale=100)


def test_hermitian_transforms_undo_each_other():
    x = signal((3, 4, 5))
    assert_close(fft.hfftn(fft.ihfftn(x), x.shape), x.numpy(), scale=10)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("length", [1, 4, 7])
def test_derivatives(name, length):
    for x in (signal((3, 2, 4), name), signal((3, 2, 4))):
        assert_derivatives(lambda x: getattr(fft, name + "n")(x, (3, length), (2, 0), "ortho"), x)


def test_results_do_not_depend_on_the_thread_count(set_threads):
    x = signal((37, 1000), dtype=torch.float32)
    set_threads(1)
    alone = fft.rfft2(x)
    set_threads(3)
    assert torch.equal(fft.rfft2(x), alone)


def test_dtypes_and_empty_batches():
    assert fft.fft(torch.arange(4)).dtype is torch.complex64
    assert fft.rfft(torch.ones(4).half()).dtype is torch.complex32
    assert fft.irfft(torch.ones(0, 3)).shape == (0, 4)
    assert fft.fft(torch.ones(0), 2).tolist() == [0, 0]


def test_bad_arguments():
    x = torch.ones(2, 3)
    for call, error, phrase in [
        (lambda: fft.fft(x, 0), RuntimeError, "number of data points"),
        (lambda: fft.fft(x, norm="unit"), RuntimeError, "normalization"),
        (lambda: fft.fftn(x, dim=(0, -2)), RuntimeError, "fftn"),
        (lambda: fft.fft2(x, [2]), RuntimeError, "same length"),
        (lambda: fft.fft(x[0, 0]), IndexError, "no dimensions"),
        (lambda: fft.rfft(x + 1j), TypeError, "real input"),
        (lambda: torch.stft(x, 2, 1), RuntimeError, "return_complex"),
        (lambda: torch.istft(x + 1j, 2, 1, window=torch.zeros(2)), RuntimeError, "overlap add"),
    ]:
        with pytest.raises(error, match=phrase):
            call()


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies_and_windows(n):
    assert_close(fft.fftfreq(n, 0.5), np.fft.fftfreq(n, 0.5), torch.float32)
    assert_close(fft.rfftfreq(n, 0.5), np.fft.rfftfreq(n, 0.5), torch.float32)
    assert_close(fft.fftshift(torch.arange(n)), np.fft.fftshift(np.arange(n)))
    assert_close(fft.ifftshift(torch.arange(n)), np.fft.ifftshift(np.arange(n)))
    for window, reference in [
        (torch.hann_window, np.hanning),
        (torch.hamming_window, np.hamming),
        (torch.bartlett_window, np.bartlett),
        (torch.blackman_window, np.blackman),
        (torch.kaiser_window, lambda n: np.kaiser(n, 12)),
    ]:
        assert_close(window(n, False), reference(n), scale=1)
        assert_close(window(n), reference(n + 1)[:-1] if n > 1 else [1], scale=1)


@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [("reflect", "reflect"), ("constant", "constant"), ("replicate", "edge"), ("circular", "wrap")],
)
def test_short_time_transform_and_its_inverse(mode, numpy_mode):
    x, window = signal((2, 30)), torch.hann_window(8, dtype=torch.float64)
    padded = np.pad(x.numpy(), [(0, 0), (4, 4)], numpy_mode)
    frames = np.lib.stride_tricks.sliding_window_view(padded, 8, -1)[:, ::3]
    spectra = x.stft(8, 3, window=window, pad_mode=mode, return_complex=True)
    assert_close(spectra.mT, np.fft.rfft(frames * window.numpy()), scale=30)
    assert_close(spectra.istft(8, 3, window=window, length=30), x.numpy(), scale=30)
    assert_derivatives(lambda s, w: s.istft(8, 3, window=w), spectra, window)


@pytest.mark.filterwarnings("ignore:.*no kernel")
def test_results_return_to_the_device(device):
    x = signal((2, 8), dtype=torch.float32)
    spectrum = fft.rfft(x.to(device))
    assert spectrum.device == x.to(device).device
    assert_close(spectrum, np.fft.rfft(to_numpy(x)), scale=30)
