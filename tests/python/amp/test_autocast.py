"""`autocast`, which converts the arguments of some ops."""

import threading

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("call", "dtype"),
    [
        (lambda x, half: x @ half, torch.bfloat16),
        (lambda x, half: x.mm(x), torch.bfloat16),
        (lambda x, half: x.inner(x), torch.bfloat16),
        (lambda x, half: x[0].inner(x[0]), torch.float32),
        (lambda x, half: F.affine_grid(torch.ones(1, 2, 3), (1, 1, 2, 2), False), torch.bfloat16),
        (lambda x, half: F.local_response_norm(half[None, None], 2), torch.float32),
        (lambda x, half: F.linear(half, x, bias=x[0]), torch.bfloat16),
        (lambda x, half: torch.einsum("ij,jk", x, half), torch.bfloat16),
        (lambda x, half: half.softmax(0) ** 2, torch.bfloat16),
        (lambda x, half: half.prod(dtype=torch.bfloat16), torch.bfloat16),
        (lambda x, half: half.prod(), torch.float32),
        (lambda x, half: F.cross_entropy(half, torch.arange(2)), torch.float32),
        (lambda x, half: half.index_copy(0, torch.arange(2), x), torch.float32),
        (lambda x, half: torch.einsum("ij->ji", x), torch.float32),
        (lambda x, half: torch.mm(x, x, out=x.clone()), torch.float32),
        (lambda x, half: x.clone().addmm_(x, x), torch.float32),
        (lambda x, half: x.double() @ x.double(), torch.float64),
        (lambda x, half: x.long() @ x.long(), torch.int64),
    ],
)
def test_dtypes_on_the_cpu(call, dtype):
    x = torch.eye(2)
    with torch.autocast("cpu"):
        assert call(x, x.bfloat16()).dtype == dtype


def test_dtypes_on_a_gpu(gpu):
    x = torch.eye(2, device=gpu)
    with torch.autocast(gpu):
        half = x @ x
        assert (half.dtype, (half**2).dtype) == (torch.float16, torch.float32)
        assert (x.cpu() @ x.cpu()).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(x, x)


def test_a_model_gets_float32_gradients_close_to_the_true_ones():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.TransformerEncoderLayer(6, 2, 8, 0, "gelu")
    )
    x, target = torch.randn(2, 5, 2, 8), torch.randn(5, 4, 6)
    grads = []
    for enabled in (False, True):
        with torch.autocast("cpu", enabled=enabled):
            loss = F.mse_loss(model(x[0]), target)
        grads += torch.autograd.grad(loss, model[0].weight)
    assert grads[1].dtype == torch.float32
    assert 0 < (grads[0] - grads[1]).norm() < 0.05 * grads[0].norm()


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_recurrent_layer_takes_what_a_linear_one_gives(layer):
    project, recur = nn.Linear(2, 3), layer(3, 2)
    with torch.autocast("cpu"):
        recur(project(torch.ones(4, 2)))[0].sum().backward()
    assert recur.weight_hh_l0.grad.dtype == torch.float32


def test_settings_nest_end_with_the_block_and_stay_on_their_thread():
    x, seen = torch.eye(2), []

    def look():
        seen.append(((x @ x).dtype, torch.is_autocast_enabled("cpu")))

    with pytest.raises(KeyError), torch.autocast("cpu", torch.float16):
        torch.autocast("cpu", enabled=False)(look)()
        torch.autocast("cpu")(look)()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        raise KeyError
    look()
    off = torch.float32, False
    assert seen == [off, (torch.float16, True), off, off]
    assert torch.get_autocast_dtype("cpu") == torch.bfloat16


def test_bad_settings():
    with pytest.raises(RuntimeError, match="tpu"):
        torch.autocast("tpu")
    with pytest.warns(UserWarning, match="Disabling"), torch.autocast("cpu", torch.float64):
        assert not torch.is_autocast_enabled("cpu")


@pytest.mark.parametrize(("cast", "dtype"), [(None, torch.bfloat16), (torch.float32,) * 2])
def test_custom_functions(cast, dtype):
    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu", cast_inputs=cast)
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @torch.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            assert torch.is_autocast_enabled("cpu") == (cast is None)
            return grad

    with torch.autocast("cpu"):
        result = Square.apply(torch.eye(2, dtype=torch.bfloat16, requires_grad=True))
    assert result.dtype == dtype
    result.sum().backward()


def test_einsum_lowers_only_its_matrix_products():
    positions, rates = torch.arange(2048.0), torch.tensor([1.0, 0.1])
    with torch.autocast("cpu"):
        assert torch.einsum("i,j->ij", positions, rates).equal(positions.outer(rates))
        assert torch.einsum("i,i", rates, rates).dtype is torch.bfloat16


@pytest.mark.parametrize("cache_enabled", [False, True])
def test_a_converted_weight_is_never_stale(cache_enabled):
    weight, x = torch.ones(1, 1, requires_grad=True), torch.ones(1, 1)
    with torch.autocast("cpu", cache_enabled=cache_enabled):
        with torch.no_grad():
            assert x.mm(weight) == 1
        weight.data.mul_(2)
        uses = torch.cat([x.mm(weight) for _ in range(300)])
    uses.sum().backward()
    assert (uses[-1], weight.grad) == (2, 300)
