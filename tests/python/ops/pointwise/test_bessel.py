"""Bessel's and Airy's functions."""

import numpy
import pytest
from scipy import special

import rushlight as torch

REFERENCES = {
    "bessel_j0": special.j0,
    "bessel_j1": special.j1,
    "bessel_y0": special.y0,
    "bessel_y1": special.y1,
    "modified_bessel_k0": special.k0,
    "modified_bessel_k1": special.k1,
    "scaled_modified_bessel_k0": special.k0e,
    "scaled_modified_bessel_k1": special.k1e,
}


@pytest.mark.parametrize("name", REFERENCES)
def test_bessel_functions_agree_with_scipy(name):
    x = torch.logspace(-6, 2.8, 300, dtype=torch.float64)
    got = getattr(torch.special, name)(x)
    numpy.testing.assert_allclose(got, REFERENCES[name](x.numpy()), rtol=1e-9, atol=1e-14)


def test_airys_function_agrees_with_scipy():
    x = torch.linspace(-30, 20, 501, dtype=torch.float64)
    numpy.testing.assert_allclose(torch.special.airy_ai(x), special.airy(x.numpy())[0], rtol=1e-8)
