"""Quantized tensors, against NumPy."""

import copy
import math
import pickle

import numpy as np
import pytest

import rushlight as torch
from helpers import to_numpy

RANGES = {
    torch.quint8: (0, 255),
    torch.qint8: (-128, 127),
    torch.qint32: (-(2**31), 2**31 - 1),
    torch.quint4x2: (0, 15),
}
SCALES = [0.5, 0.25, 0.125, 1.0]
each_dtype = pytest.mark.parametrize("dtype", RANGES, ids=str)


def values(shape=(3, 4, 5)):
    return torch.tensor(np.random.default_rng(0).uniform(-4, 4, shape), dtype=torch.float32)


def per_tensor(dtype=torch.quint8, device="cpu"):
    return torch.quantize_per_tensor(values().to(device), 0.5, 7, dtype)


def per_channel(dtype=torch.qint8, device="cpu"):
    scales, zero_points = torch.tensor(SCALES), torch.tensor([1, 2, 3, 4])
    return torch.quantize_per_channel(values().to(device), scales, zero_points, 1, dtype)


@each_dtype
def test_rounding_and_clamping(dtype):
    x = np.float32([-1e12, -3.6, -0.25, 0.25, 0.75, 1.3, 200, 1e12, math.inf])
    codes = np.clip(np.rint(x * 2).astype(np.float64) + 7, *RANGES[dtype]).astype(np.int64)
    q = torch.quantize_per_tensor(torch.tensor(x), 0.5, 7, dtype)
    assert (q.q_scale(), q.q_zero_point(), q.qscheme()) == (0.5, 7, torch.per_tensor_affine)
    assert q.is_quantized
    assert q.dequantize().tolist() == ((codes.astype(np.float32) - 7) / 2).tolist()
    if dtype == torch.quint4x2:
        codes = codes[::2] + 16 * np.append(codes[1::2], 0)
        assert q.untyped_storage().nbytes() == 5
    assert q.int_repr().tolist() == codes.tolist()


def test_per_channel(device):
    q = per_channel(device=device)
    scales = np.float32(SCALES)[:, None]
    steps = np.rint(to_numpy(values()) / scales)
    assert q.int_repr().tolist() == (steps + np.arange(1, 5)[:, None]).tolist()
    assert q.dequantize().tolist() == (steps * scales).tolist()
    assert q.q_per_channel_scales().tolist() == SCALES
    assert q.q_per_channel_zero_points().device == q.device
    assert torch.equal(q.cpu(), per_channel())


VIEWS = [
    lambda x: x[1],
    lambda x: x[:, 2],
    lambda x: x[1:, 1::2, 1:4],
    lambda x: x[:, ::-1, ::-2],
    lambda x: x[2, 3, 4],
    lambda x: x[:, :0],
    lambda x: x.permute(1, 2, 0),
    lambda x: x[None].expand(2, -1, -1, -1),
    lambda x: x.transpose(0, 1).reshape(4, 15),
    lambda x: x.as_strided((2, 2), (20, 1), 36),
    lambda x: x.split(3, 1)[1],
]


@pytest.mark.parametrize("view", VIEWS, ids=range(len(VIEWS)))
@pytest.mark.parametrize("make", [per_tensor, per_channel])
@pytest.mark.parametrize("dtype", [torch.qint32, torch.quint4x2], ids=str)
def test_views_and_their_copies(view, make, dtype):
    q = make(dtype)
    part = view(q)
    copies = [
        part.clone(),
        part.contiguous(),
        copy.deepcopy(part),
        pickle.loads(pickle.dumps(part)),
    ]
    for same in (part, *copies):
        assert torch.equal(same.dequantize(), view(q.dequantize()))
        assert torch.equal(same, part)


def test_channels_follow_a_view():
    q = per_channel()
    assert q[0].q_per_channel_axis() == 0
    assert q[:, 1::2].q_per_channel_scales().tolist() == SCALES[1::2]
    assert (q[:, 2].q_scale(), q[:, 2].q_zero_point()) == (0.125, 3)
    with pytest.raises(RuntimeError, match="dequantize"):
        q.view(-1).dequantize()


@pytest.mark.parametrize("dtype", [torch.quint8, torch.quint4x2], ids=str)
def test_writes_reach_only_the_view(device, dtype):
    q = per_tensor(dtype, device)
    expected = q.dequantize().cpu()
    q[1, :, 1::2] = expected[1, :, 1::2] = 1.5
    q[2, 1] = expected[2, 1] = torch.tensor([-1, -0.5, 0, 0.5, 1])
    q[0, 0], expected[0, 0] = q[0, 1], expected[0, 1]
    assert torch.equal(q.dequantize().cpu(), expected)


def test_a_whole_copy_brings_its_parameters():
    q = per_tensor(torch.qint8)
    row = q[0]
    assert torch.equal(q.copy_(per_channel()), per_channel())
    assert torch.equal(row, per_channel()[0])


@each_dtype
def test_joining_and_selecting(dtype):
    q = per_tensor(dtype)
    x = q.dequantize()
    other = torch.quantize_per_tensor(x, 1, 3, dtype)
    assert torch.equal(torch.cat([q, other], 1).dequantize(), torch.cat([x, other.dequantize()], 1))
    assert torch.equal(torch.stack([q, q], -1).dequantize(), torch.stack([x, x], -1))
    assert torch.equal(q[[2, 0]].dequantize(), x[[2, 0]])
    assert torch.equal(q.index_select(0, torch.tensor([2, 0])), q[[2, 0]])
    assert torch.equal(q[x > 0].dequantize(), x[x > 0])
    assert q[0, 0, 1].item() == x[0, 0, 1].item()


def test_printing():
    q = torch.quantize_per_channel(
        torch.ones(2, 1), torch.tensor([0.5, 1]), torch.tensor([0, 9]), 0, torch.qint8
    )
    assert repr(q) == (
        "tensor([[1.],\n"
        "        [1.]], size=(2, 1), dtype=torch.qint8,\n"
        "       quantization_scheme=torch.per_channel_affine,\n"
        "       scale=tensor([0.5000, 1.0000], dtype=torch.float64),\n"
        "       zero_point=tensor([0, 9]), axis=0)"
    )
    assert repr(q[1, 0]) == (
        "tensor(1., size=(), dtype=torch.qint8,\n"
        "       quantization_scheme=torch.per_tensor_affine, scale=1.0, zero_point=9)"
    )
    assert q.type() == "torch.quantized.QInt8Tensor"


def test_fake_quantization_and_its_gradient(device):
    x = torch.tensor([[-3.0, 0.3, 0.8, 9]], device=device, requires_grad=True)
    y = torch.fake_quantize_per_tensor_affine(x, 0.5, 2, 0, 7)
    z = torch.fake_quantize_per_channel_affine(
        x, torch.tensor([1.0, 1, 0.1, 2]), torch.tensor([3, 0, 0, 0]), 1, 0, 7
    )
    assert y.tolist() == [[-1, 0.5, 1, 2.5]]
    assert z[0].tolist() == pytest.approx([-3, 0, 0.7, 8])
    (y + 2 * z).sum().backward()
    assert x.grad.tolist() == [[2, 3, 1, 2]]


def test_fake_quantization_per_channel_keeps_double_precision():
    scale = torch.tensor([0.1])
    x = torch.tensor([0.7], dtype=torch.float64)
    y = torch.fake_quantize_per_channel_affine(x, scale, torch.tensor([0]), 0, 0, 255)
    assert y.item() == 7 * scale.item()


REFUSED = [
    (lambda q: q + q, NotImplementedError, "not defined for quint4x2"),
    (lambda q: q.sum(), NotImplementedError, "not defined for quint4x2"),
    (lambda q: q.float(), RuntimeError, "cannot be cast to float32"),
    (lambda q: q.tolist(), NotImplementedError, "not defined for quint4x2"),
    (lambda q: q.numpy(), TypeError, "NumPy has no quint4x2"),
    (lambda q: q.__dlpack__(), BufferError, "DLPack has no quint4x2"),
    (lambda q: q.view(torch.uint8), NotImplementedError, "quint4x2 cannot be read as uint8"),
    (lambda q: q.int_repr().view(q.dtype), NotImplementedError, "uint8 cannot be read as quint4x2"),
    (lambda q: q.as_strided((61,), (1,)), RuntimeError, "storage of 60 elements"),
    (lambda q: q.requires_grad_(), RuntimeError, "gradients, not quint4x2"),
    (lambda q: q.uniform_(), NotImplementedError, "found quint4x2"),
    (lambda q: q.resize_(999), NotImplementedError, "not defined for quint4x2"),
    (lambda q: q.set_(q.untyped_storage()), NotImplementedError, "not defined for quint4x2"),
    (lambda q: q.int_repr().set_(q), RuntimeError, "uint8 and quint4x2"),
    (lambda q: q.q_per_channel_axis(), RuntimeError, "quantized per tensor"),
    (lambda q: values()[q], IndexError, "not quint4x2"),
    (lambda q: values().copy_(q), RuntimeError, "into a float32"),
    (lambda q: torch.cat([q, values()]), NotImplementedError, "needs a quantized tensor"),
    (lambda q: torch.cat([values(), q]), NotImplementedError, "not defined for quint4x2"),
    (lambda q: torch.tensor([q, q]), NotImplementedError, "not defined for quint4x2"),
    (lambda q: torch.zeros(1, dtype=q.dtype), NotImplementedError, "not defined for quint4x2"),
    (
        lambda q: torch.quantize_per_tensor(q, 1, 0, q.dtype),
        RuntimeError,
        "needs a floating-point tensor",
    ),
    (lambda q: torch.quantize_per_tensor(values(), 1, -1, q.dtype), RuntimeError, "from 0 to 15"),
    (
        lambda q: torch.quantize_per_channel(values(), torch.ones(2), torch.ones(2), 0, q.dtype),
        RuntimeError,
        "each of the 3 channels",
    ),
]


@pytest.mark.parametrize(("call", "kind", "words"), REFUSED, ids=range(len(REFUSED)))
def test_a_refusal_names_its_cause_and_changes_nothing(device, call, kind, words):
    q = per_tensor(torch.quint4x2, device)
    before = q.dequantize()
    with pytest.raises(kind, match=words) as caught:
        call(q)
    assert caught.type is kind
    assert q.dequantize().equal(before)


def test_storage_shows_the_integers(device):
    q = per_tensor(device=device)
    assert q.storage().dtype == torch.quint8
    assert q.storage().tolist() == q.untyped_storage().tolist() == q.int_repr().flatten().tolist()
