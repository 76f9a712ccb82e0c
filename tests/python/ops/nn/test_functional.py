"""nn.functional, against NumPy, finite differences and results recorded from PyTorch."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import rushlight as torch
import rushlight.nn.functional as F
from rushlight.autograd import gradcheck, gradgradcheck


def sample(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


RECORDED = [
    (lambda x: F.dropout(x, 0.5), [0.0, 0.0, 6.0, 0.0, 0.0, 0.0]),
    (lambda x: F.dropout1d(x.view(2, 3, 1), 0.5), [0.0, 0.0, 6.0, 0.0, 0.0, 0.0]),
    (
        lambda x: F.alpha_dropout(x, 0.5, True),
        [-0.7792, -0.7792, 3.4384, -0.7792, -0.7792, -0.7792],
    ),
    (lambda x: F.rrelu(-x, training=True), [-0.3271, -0.5449, -0.6621, -1.2673, -1.2969, -1.7389]),
    (lambda x: F.gumbel_softmax(x), [0.0017, 0.013, 0.0707, 0.0466, 0.3103, 0.5577]),
    (
        lambda x: F.interpolate((x * 40).byte().view(1, 1, 2, 3), (1, 5), mode="bicubic"),
        [96, 113, 140, 167, 184],
    ),
    (
        lambda x: F.interpolate(x.view(1, 1, 1, 6), (1, 2), mode="bilinear", antialias=True),
        [2.25, 4.75],
    ),
]


@pytest.mark.parametrize(("function", "expected"), RECORDED)
def test_results_are_pytorchs_for_a_seed(function, expected):
    torch.manual_seed(0)
    assert function(torch.arange(1.0, 7)).flatten().tolist() == pytest.approx(expected, abs=1e-4)


CLASSES = torch.tensor([[0, 1, -100], [1, 1, 0]])
IMAGE = (1, 2, 3, 4)
DIFFERENTIABLE = {
    **{
        name: (getattr(F, name), [(6,)])
        for name in [
            "elu",
            "gelu",
            "glu",
            "hardswish",
            "leaky_relu",
            "logsigmoid",
            "mish",
            "selu",
            "silu",
            "softplus",
        ]
    },
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), [(6,)]),
    "linear": (F.linear, [(2, 1, 3), (2, 3), (2,)]),
    "conv": (lambda x, w, b: F.conv2d(x, w, b, (1, 2), 1, 1, 2), [IMAGE, (2, 1, 2, 3), (2,)]),
    "conv_transpose": (lambda x, w: F.conv_transpose1d(x, w, None, 2, 1, 1), [(2, 3), (2, 1, 3)]),
    "max_pool": (lambda x: F.max_pool2d(x, 2, 1, 1), [IMAGE]),
    "avg_pool": (lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), [IMAGE]),
    "adaptive_avg_pool": (lambda x: F.adaptive_avg_pool2d(x, (2, 3)), [IMAGE]),
    "pad": (lambda x: F.pad(x, (2, -1), "reflect"), [(2, 4)]),
    "interpolate": (lambda x: F.interpolate(x, (2, 5), mode="bicubic"), [IMAGE]),
    "grid_sample": (lambda x, g: F.grid_sample(x, g, align_corners=False), [IMAGE, (1, 2, 2, 2)]),
    "batch_norm": (lambda x, w: F.batch_norm(x, None, None, w, w, True), [IMAGE, (2,)]),
    "layer_norm": (lambda x, w: F.layer_norm(x, [3], w, w), [(2, 3), (3,)]),
    "attention": (lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), [(3, 2)]),
    "cross_entropy": (lambda x: F.cross_entropy(x, CLASSES, label_smoothing=0.1), [(2, 2, 3)]),
    "bce": (lambda x: F.binary_cross_entropy(x[0].sigmoid(), x[1].sigmoid()), [(2, 3)]),
    "smooth_l1": (lambda x: F.smooth_l1_loss(x[0], x[1]), [(2, 5)]),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_and_second_derivatives(name):
    function, shapes = DIFFERENTIABLE[name]
    inputs = tuple(sample(*shape).requires_grad_() for shape in shapes)
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)


def test_complex_convolution_has_conjugate_gradients():
    inputs = tuple(sample(1, 1, n, dtype=torch.complex128).requires_grad_() for n in (4, 2))
    assert gradcheck(F.conv1d, inputs)
    assert gradgradcheck(F.conv1d, inputs)


def test_convolution_of_a_batch_that_takes_several_chunks():
    x, w = sample(9, 4, 64, 64).requires_grad_(), sample(2, 4, 3, 3).requires_grad_()
    y = F.conv2d(x, w)
    g = sample(*y.shape)
    y.backward(g)
    patches = sliding_window_view(x.detach().numpy(), (3, 3), (2, 3))
    np.testing.assert_allclose(
        y.detach().numpy(), np.einsum("nchwij,ocij->nohw", patches, w.detach().numpy()), atol=1e-9
    )
    np.testing.assert_allclose(
        w.grad.numpy(), np.einsum("nchwij,nohw->ocij", patches, g.numpy()), atol=1e-9
    )
    torch.testing.assert_close(x.grad, F.conv2d(F.pad(g, [2] * 4), w.transpose(0, 1).flip(2, 3)))


def test_max_pool_never_picks_padding():
    values, indices = F.max_pool1d(torch.full((1, 4), -torch.inf), 3, 2, 1, return_indices=True)
    assert values.isneginf().all()
    assert indices.tolist() == [[0, 1]]


def test_fold_adds_up_what_unfold_took_apart():
    x = sample(2, 4, 6)
    assert torch.equal(F.fold(F.unfold(x, 2, stride=2), (4, 6), 2, stride=2), x)


def test_results_have_the_memory_format_of_the_input():
    x = sample(2, 3, 4, 4)
    last = x.contiguous(memory_format=torch.channels_last)
    assert F.batch_norm(x.transpose(1, 2), None, None, training=True).is_contiguous()
    for result in F.avg_pool2d(last, 2), F.conv2d(x, last[:, :, :2, :2]):
        assert result.is_contiguous(memory_format=torch.channels_last)


def test_antialiasing_leaves_an_axis_that_keeps_its_size():
    x = sample(1, 1, 4, 4)
    assert torch.equal(F.interpolate(x, scale_factor=1.1, mode="bicubic", antialias=True), x)


def test_batch_norm_tracks_the_unbiased_variance():
    x, mean, var = sample(5, 2), torch.zeros(2).double(), torch.ones(2).double()
    F.batch_norm(x, mean, var, training=True, momentum=0.25)
    torch.testing.assert_close(mean, 0.25 * x.mean(0))
    torch.testing.assert_close(var, 0.75 + 0.25 * x.var(0))


def test_embedding_shortens_rows_and_spares_the_padding():
    weight = torch.full((3, 4), 2.0, requires_grad=True)
    F.embedding(torch.tensor([[0, 2, 0]]), weight, padding_idx=-1, max_norm=2).sum().backward()
    assert weight.grad[:, 0].tolist() == [2, 0, 0]
    assert weight[:, 0].tolist() == pytest.approx([1, 2, 1])


def test_embedding_bag_gives_zeros_for_an_empty_bag():
    weight = torch.tensor([[1.0], [3.0]])
    pooled = F.embedding_bag(torch.tensor([0, 1, 1]), weight, torch.tensor([0, 2, 2]))
    assert pooled.tolist() == [[2], [0], [3]]


def test_a_query_that_may_look_nowhere_gives_zeros():
    x = sample(2, 3).requires_grad_()
    y = F.scaled_dot_product_attention(x, x, x, torch.tensor([[False, False], [True, False]]))
    y.sum().backward()
    assert y.tolist() == [[0, 0, 0], x[0].tolist()]
    assert x.grad.isfinite().all()


def test_in_place_activations_keep_their_gradient():
    x = sample(5).requires_grad_()
    y = x * 1
    assert F.silu(y, inplace=True) is y
    torch.testing.assert_close(*(torch.autograd.grad(z.sum(), x) for z in (y, F.silu(x))))


def test_losses_warn_of_broadcasting_and_old_arguments():
    with pytest.warns(UserWarning, match="target size"):
        F.mse_loss(torch.ones(3, 1), torch.ones(3))
    with pytest.warns(UserWarning, match="reduction='sum'"):
        assert F.l1_loss(torch.ones(3), torch.zeros(3), size_average=False) == 3


@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        (lambda x: F.embedding(torch.tensor([-1]), x), IndexError, "embedding"),
        (lambda x: F.cross_entropy(x, torch.tensor([0, 3])), IndexError, "cross_entropy"),
        (lambda x: F.cross_entropy(x, torch.tensor([0])), ValueError, "batch_size"),
        (lambda x: F.linear(x, x.T), RuntimeError, "shapes cannot be multiplied"),
        (lambda x: F.conv1d(x, torch.ones(1, 2, 4)), RuntimeError, "kernel size"),
        (lambda x: F.conv1d(x, torch.ones(1, 3, 1)), RuntimeError, "3 channels"),
        (lambda x: F.max_pool1d(x, 2, 0), RuntimeError, "stride"),
        (lambda x: F.pad(x, (3, 0), "reflect"), RuntimeError, "at most 2"),
        (lambda x: F.dropout(x, 1.5), ValueError, "between 0 and 1"),
        (lambda x: F.binary_cross_entropy(2 * x, x), RuntimeError, "between 0 and 1"),
        (lambda x: F.mse_loss(x, x, reduction="max"), ValueError, "reduction"),
        (lambda x: F.batch_norm(x[:1], None, None, training=True), ValueError, "more than 1"),
    ],
)
def test_bad_input_is_explained(call, error, phrase):
    with pytest.raises(error, match=phrase):
        call(torch.ones(2, 3))


def test_threshold_compares_a_half_type_with_the_true_limit():
    x = torch.tensor([0.1], dtype=torch.bfloat16)  # this rounds up
    assert F.threshold(x, 0.1, 20.0).equal(x)


def test_channels_stay_last():
    x = sample(2, 8, 4, 4).detach().to(memory_format=torch.channels_last)
    unpooled = F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)
    for result in (
        F.pixel_shuffle(x, 2),
        F.pixel_unshuffle(x, 2),
        F.channel_shuffle(x, 2),
        unpooled,
    ):
        assert result.is_contiguous(memory_format=torch.channels_last)
    assert F.max_pool3d(sample(4, 4, 4, 3).movedim(-1, 0), 2).stride(0) == 1


def test_an_upsampled_parameter_serves_two_backward_passes():
    x = torch.ones(1, 1, 2, 2, requires_grad=True)
    large = F.interpolate(x, size=4, mode="bicubic")
    large.sum().backward()
    large.sum().backward()
    assert x.grad.sum().item() == pytest.approx(32)


def test_normalize_in_float16():
    x = torch.tensor([[4e4] * 4, [0] * 4], dtype=torch.float16)
    assert F.normalize(x).tolist() == [[0.5] * 4, [0] * 4]
