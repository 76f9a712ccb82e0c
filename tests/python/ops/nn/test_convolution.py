"""Convolution in all three directions. Small whole numbers make every sum exact."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight as torch
from helpers import assert_equal, sample
from rushlight.nn import functional


def by_definition(image, weight, grad_for, stride, padding, dilation, groups):
    """The response, and the gradients of the image and the weight, one tap at a time."""
    padded = np.pad(image, [(0, 0), (0, 0), *((p, p) for p in padding)])
    kernel = weight.shape[2:]
    stops = [
        (size - d * (k - 1) - 1) // s + 1
        for size, k, s, d in zip(padded.shape[2:], kernel, stride, dilation, strict=True)
    ]
    response = np.zeros((len(image), len(weight), *stops))
    grad = grad_for(response.shape)
    image_grad, weight_grad = np.zeros_like(padded), np.zeros_like(weight)

    def split(x):
        return x.reshape(len(x), groups, x.shape[1] // groups, -1)

    for tap in itertools.product(*map(range, kernel)):
        settings = zip(tap, dilation, stride, stops, strict=True)
        where = (..., *(slice(t * d, t * d + s * (n - 1) + 1, s) for t, d, s, n in settings))
        filters = weight[(..., *tap)].reshape(groups, -1, weight.shape[1])
        patch = split(padded[where])
        response += (filters @ patch).reshape(response.shape)
        image_grad[where] += (filters.swapaxes(1, 2) @ split(grad)).reshape(padded[where].shape)
        weight_grad[(..., *tap)] = (
            (split(grad) @ patch.swapaxes(2, 3)).sum(0).reshape(len(weight), -1)
        )
    inner = (slice(p, p + size) for p, size in zip(padding, image.shape[2:], strict=True))
    return response, grad, image_grad[(..., *inner)], weight_grad


def whole_numbers(shape, seed=0):
    return sample(shape, torch.int8, (-2, 2), seed).astype(np.float64)


def check(
    image_shape,
    weight_shape,
    stride,
    padding,
    dilation,
    layout,
    dtype,
    device="cpu",
    has_zeros=True,
):
    rank, groups = len(stride), image_shape[1] // weight_shape[1]
    image, weight = whole_numbers(image_shape), whole_numbers(weight_shape, 1)
    weight = weight if has_zeros else 2 * weight + 1
    bias = whole_numbers(weight_shape[0], 2)
    response, grad, image_grad, weight_grad = by_definition(
        image, weight, lambda shape: whole_numbers(shape, 3), stride, padding, dilation, groups
    )

    def placed(array):
        tensor = torch.tensor(array, dtype=dtype, device=device)
        if layout == "reversed":
            tensor = tensor.flip(-1)[..., ::-1]
        elif layout == "channels last" and tensor.dim() > 1:
            tensor = tensor.movedim(1, -1).contiguous().movedim(-1, 1)
        return tensor.requires_grad_()

    x, w, b, g = map(placed, (image, weight, bias, grad))
    y = getattr(functional, f"conv{rank}d")(x, w, b, stride, padding, dilation, groups)
    assert_equal(y, response + bias.reshape(-1, *[1] * rank), dtype)
    y.backward(g)
    assert_equal(x.grad, image_grad)
    assert_equal(w.grad, weight_grad)
    assert_equal(b.grad, grad.sum((0, *range(2, 2 + rank))))

    settings = zip(image_shape[2:], weight_shape[2:], stride, padding, dilation, strict=True)
    unreached = [(size + 2 * p - d * (k - 1) - 1) % s for size, k, s, p, d in settings]
    transposed = getattr(functional, f"conv_transpose{rank}d")
    assert_equal(transposed(g, w, None, stride, padding, unreached, groups, dilation), image_grad)


@st.composite
def convolutions(draw):
    rank = draw(st.integers(1, 3))

    def each(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    kernel, stride, padding, dilation = each(1, 3), each(1, 3), each(0, 3), each(1, 2)
    settings = zip(kernel, dilation, padding, each(0, 36 // rank**2), strict=True)
    sizes = [max(d * (k - 1) + 1 - 2 * p, 1) + more for k, d, p, more in settings]
    groups, inputs, outputs = (draw(st.integers(1, most)) for most in (3, 7, 18))
    image_shape = (draw(st.integers(1, 3)), groups * inputs, *sizes)
    return image_shape, (groups * outputs, inputs, *kernel), stride, padding, dilation


@given(
    convolutions(),
    st.sampled_from(["contiguous", "channels last", "reversed"]),
    st.sampled_from([torch.float32, torch.float64]),
)
def test_any_settings(settings, layout, dtype):
    check(*settings, layout, dtype)


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
@pytest.mark.parametrize(
    "settings",
    [
        ((5, 70, 9, 9), (131, 70, 3, 3), (1, 1), (1, 1), (1, 1)),  # several blocks of each kind
        ((3, 6, 70, 21), (6, 1, 5, 5), (1, 1), (2, 2), (1, 1)),  # depthwise, in several bands
        ((3, 9, 8, 8), (7, 9, 1, 1), (1, 1), (0, 0), (1, 1)),  # pointwise
        ((2, 3, 16, 16), (9, 3, 4, 4), (4, 4), (0, 0), (1, 1)),  # patches that do not overlap
        ((3, 5, 330, 330), (5, 5, 2, 2), (2, 1), (1, 1), (1, 1)),  # padded in several chunks
    ],
    ids=str,
)
def test_each_path(settings, layout):
    check(*settings, layout, torch.float32)


LAYOUTS = st.sampled_from(["contiguous", "channels last", "reversed"])


@given(convolutions(), st.integers(1, 37), LAYOUTS)
def test_depthwise(settings, channels, layout):
    image, weight, *window = settings
    check(
        (image[0], channels, *image[2:]), (channels, 1, *weight[2:]), *window, layout, torch.float32
    )


@pytest.mark.parametrize("layout", ["contiguous", "channels last"])
@pytest.mark.parametrize("stride", [(1, 1), (2, 2), (3, 1)])
def test_depthwise_in_several_bands(stride, layout):
    check((2, 19, 71, 90), (19, 1, 3, 5), stride, (1, 2), (2, 1), layout, torch.float32)


@pytest.mark.parametrize("layout", ["contiguous", "channels last", "reversed"])
@pytest.mark.parametrize(
    ("image", "filters", "padding"),
    [
        ((1, 70, 7, 7), 131, (1, 1)),  # more filters than tiles
        ((9, 16, 2, 2), 17, (1, 1)),  # a tile for each image
        ((3, 19, 23, 30), 70, (0, 2)),  # more tiles than filters, in several slices
        ((1, 67, 6, 131), 16, (2, 0)),
    ],
    ids=str,
)
def test_winograd(image, filters, padding, layout):
    weight = (filters, image[1], 3, 3)
    check(image, weight, (1, 1), padding, (1, 1), layout, torch.float32, has_zeros=False)


def with_gradients(x, w):
    x, w = x.clone().requires_grad_(), w.clone().requires_grad_()
    y = (
        functional.conv2d(x, w, padding=1)
        if x.dim() == 4
        else functional.conv3d(x, w, padding=(0, 1, 1))
    )
    grad = torch.arange(y.numel()).view(y.shape).square().remainder(997) / 997 - 0.5
    return [y, *torch.autograd.grad(y, (x, w), grad.to(y.dtype))]


def test_winograd_is_nearly_as_accurate_as_the_direct_sum():
    torch.manual_seed(0)
    x, w = torch.randn(4, 64, 14, 14).relu(), torch.randn(64, 64, 3, 3)
    exact = with_gradients(x.double(), w.double())
    as_volumes = with_gradients(x[:, :, None], w[:, :, None])  # which take the direct method
    for ours, direct, truth in zip(with_gradients(x, w), as_volumes, exact, strict=True):
        assert (ours - truth).norm() < 1.5 * (direct.squeeze(2) - truth).norm()


def test_an_infinite_pixel_gives_infinities():
    x = torch.zeros(1, 16, 8, 8)
    x[0, 3, 4, 4] = torch.inf
    y, _, weight_grad = with_gradients(x, torch.ones(16, 16, 3, 3))
    assert (y[..., 3:6, 3:6] == torch.inf).all()
    assert y.count_nonzero() == 16 * 9
    assert not weight_grad.isnan().any()


def test_a_masked_filter_lets_nothing_through():
    torch.manual_seed(0)
    x, w = torch.randn(1, 32, 8, 8, requires_grad=True), torch.randn(32, 32, 3, 3)
    w[..., 2, :] = 0
    functional.conv2d(x, w, padding=1)[..., 4, 4].sum().backward()
    assert not x.grad[..., 5:, :].any()


def test_on_every_device(device):
    check((2, 4, 6, 5), (6, 2, 3, 2), (2, 1), (1, 0), (1, 1), "contiguous", torch.float32, device)


def test_second_derivatives():
    torch.manual_seed(0)
    shapes = [(2, 2, 5, 4), (3, 2, 3, 2), (3,)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradgradcheck(lambda *args: functional.conv2d(*args, 2, 1), inputs)


@pytest.mark.parametrize(("channels", "groups"), [(8, 1), (32, 1), (32, 32)])
def test_threads_do_not_change_the_bits(set_threads, channels, groups):
    torch.manual_seed(0)
    x = torch.randn(9, channels, 20, 20, requires_grad=True)
    w = torch.randn(32, channels // groups, 3, 3, requires_grad=True)
    results = []
    for threads in (1, 3):
        set_threads(threads)
        y = functional.conv2d(x, w, padding=1, groups=groups)
        results.append([y, *torch.autograd.grad(y, (x, w), y.detach())])
    assert all(map(torch.equal, *results))


def test_a_weight_with_the_channels_last_gives_such_a_result():
    weight = torch.ones(4, 3, 3, 3).to(memory_format=torch.channels_last)
    assert functional.conv2d(torch.ones(2, 3, 5, 5), weight).stride() == (36, 1, 12, 4)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: functional.conv2d(
            x, torch.arange(108.0).view(12, 1, 3, 3) / 99, padding=1, groups=6
        ),
        lambda x: functional.interpolate(x, scale_factor=2),
        lambda x: functional.interpolate(x, size=(4, 11), mode="bilinear"),
        lambda x: functional.interpolate(x, size=(7, 9), mode="bilinear"),
    ],
)
def test_channels_last_changes_only_the_layout(op):
    planar = torch.randn(2, 6, 7, 9, generator=torch.Generator().manual_seed(0))
    last = planar.contiguous(memory_format=torch.channels_last).requires_grad_()
    expected, result = op(planar.requires_grad_()), op(last)
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert result.data_ptr() != last.data_ptr()
    torch.testing.assert_close(result, expected)
    (result.square().sum() + expected.square().sum()).backward()
    torch.testing.assert_close(last.grad, planar.grad)
