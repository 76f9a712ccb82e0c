"""Functional calls, parametrizations, global hooks, and the rarer layers and spellings."""

import copy
import pickle

import pytest

import rushlight as torch
from rushlight import nn
from rushlight.func import functional_call, grad, stack_module_state, vmap
from rushlight.nn import functional as F
from rushlight.nn.modules import module as every_module
from rushlight.nn.utils import parametrizations, parametrize
from rushlight.testing import assert_close
from rushlight.utils.data import DataLoader, StackDataset

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_functional_call_replaces_tied_tensors_and_restores_them():
    model = nn.Sequential(nn.Linear(1, 1, False), nn.Linear(1, 1, False))
    own = model[1].weight = model[0].weight
    x, three = torch.ones(1), {"0.weight": torch.full((1, 1), 3.0)}
    model(x)
    assert functional_call(model, three, x).item() == 9
    assert_close(functional_call(model, three, x, tie_weights=False), 3 * own[0])
    with pytest.raises(RuntimeError):
        functional_call(model, three, torch.ones(5))
    with pytest.raises(RuntimeError, match="Missing"):
        functional_call(model, {}, x, strict=True)
    assert model[0].weight is own and model[1].weight is own


def test_per_sample_gradients_and_ensembles():
    models, x = [nn.Linear(3, 1) for _ in range(2)], torch.randn(4, 3)

    def output(state, x):
        return functional_call(models[0], state, x).sum()

    slopes = vmap(grad(output), (None, 0))(dict(models[0].named_parameters()), x)
    assert_close(slopes["weight"][:, 0], x)
    outputs = vmap(output, (0, None))(stack_module_state(models), x)
    assert_close(outputs, torch.stack([model(x).sum() for model in models]))


class Doubled(nn.Module):
    def forward(self, x):
        return 2 * x

    def right_inverse(self, x):
        return x / 2


def test_a_parametrized_tensor_is_computed_assigned_and_removed():
    layer = nn.Linear(2, 2)
    weight, before = layer.weight, layer.weight.tolist()
    parametrize.register_parametrization(layer, "weight", Doubled())
    assert layer.weight.tolist() == before and layer.parametrizations.weight.original is weight
    layer.weight = torch.ones(2, 2)
    layer.weight.sum().backward()
    assert weight.tolist() == [[0.5] * 2] * 2 and weight.grad.tolist() == [[2] * 2] * 2
    with parametrize.cached():
        assert layer.weight is layer.weight
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(layer)
    with pytest.raises(ValueError, match="shape"):
        parametrize.register_parametrization(layer, "bias", nn.Unflatten(0, (1, 2)))
    twin = copy.deepcopy(layer)
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear and layer.weight is weight
    assert torch.equal(twin(torch.ones(2)), layer(torch.ones(2)))


def test_weight_norm_loads_the_older_keys_and_spectral_norm_gives_a_norm_of_one():
    old, new = nn.utils.weight_norm(nn.Linear(3, 2)), parametrizations.weight_norm(nn.Linear(3, 2))
    new.load_state_dict(old.state_dict())
    assert_close(new.weight, old.weight)
    weight = parametrizations.spectral_norm(nn.Conv1d(3, 2, 2), n_power_iterations=50).weight
    assert torch.linalg.matrix_norm(weight.flatten(1), 2).item() == pytest.approx(1, abs=1e-4)


def test_global_hooks_run_first_on_every_module_until_removed():
    model, x = nn.Sequential(nn.Identity()), torch.ones(1)
    model[0].register_forward_hook(lambda module, args, output: output * 10)
    with every_module.register_module_forward_hook(lambda module, args, output: output + 1):
        assert copy.deepcopy(model)(x).item() == 21
    assert model(x).item() == 10 and not model._has_global_hooks
    with every_module.register_module_buffer_registration_hook(lambda module, name, x: x + 5):
        assert nn.NLLLoss(x).weight.item() == 6


def test_the_older_backward_hook_sees_the_last_op():
    relu, x = nn.ReLU(), torch.tensor([-1.0, 1.0, 1.0], requires_grad=True)
    relu.register_backward_hook(lambda module, inputs, outputs: (inputs[0].clamp(min=0),))
    relu(x).backward(torch.tensor([1.0, -2.0, 3.0]))
    assert x.grad.tolist() == [0, 0, 3]
    with pytest.raises(RuntimeError, match="both"):
        relu.register_full_backward_hook(print)


def test_sync_batch_norm_takes_over_the_tensors():
    norm = nn.BatchNorm2d(2).eval()
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(norm))[0]
    assert type(converted) is nn.SyncBatchNorm and not converted.training
    assert converted.weight is norm.weight and converted.running_var is norm.running_var


def test_encoder_inference_zeroes_trailing_padding():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, batch_first=True), 2).eval()
    x, padding = torch.randn(2, 3, 4), torch.tensor([[0, 0, 0], [0, 1, 1]]).bool()
    recorded = encoder(x, src_key_padding_mask=padding)
    with torch.no_grad():
        assert_close(encoder(x, None, padding), recorded.masked_fill(padding[..., None], 0))
        assert recorded.all() and encoder(x, None, padding.flip(1)).all()


def test_no_op_takes_an_uninitialized_parameter():
    lazy, x = nn.UninitializedParameter(), torch.ones(0)
    for op in (lazy.sum, lambda: x + lazy, lambda: torch.cat([x, lazy]), lambda: F.relu(lazy)):
        with pytest.raises(ValueError, match="uninitialized"):
            op()
    assert lazy.size() == (0,) and lazy.double().dtype == torch.float64


def test_a_cells_state_of_the_wrong_rank():
    with pytest.raises(ValueError, match="1D or 2D"):
        nn.GRUCell(2, 2)(torch.ones(1, 2), torch.ones(1, 1, 2))


def test_a_fractional_factor_that_keeps_a_size_steps_as_in_pytorch():
    row = torch.arange(4.0).view(1, 1, 4).requires_grad_()
    assert F.interpolate(row[None], scale_factor=1.2).flatten().tolist() == [0, 1, 2, 3]
    resized = F.interpolate(row, scale_factor=1.2)
    assert resized.flatten().tolist() == [0, 0, 1, 2]
    assert torch.autograd.grad(resized.sum(), row)[0].flatten().tolist() == [2, 1, 1, 0]
    smooth = F.interpolate(row[None], scale_factor=1.2, mode="bilinear", antialias=True)
    (slope,) = torch.autograd.grad(smooth[0, 0, 0, 2], row)
    assert_close(slope.flatten(), torch.tensor([0.0, 0, 1, 0]))


def test_rarer_layers_and_spellings():
    x = torch.tensor([[[3.0, 4.0, 8.0, 6.0]]])
    assert nn.MaxUnpool1d(2)(*F.max_pool1d_with_indices(x, 2)).tolist() == [[[0, 4, 8, 0]]]
    assert nn.LPPool1d(2, 2)(x).tolist() == [[[5, 10]]]
    assert nn.CircularPad1d(1)(x).tolist() == [[[6, 3, 4, 8, 6, 3]]]
    assert torch.embedding(x[0].T, torch.tensor([2])).tolist() == [[8]]
    loss = nn.CTCLoss()(torch.full((2, 1, 2), 0.5).log(), torch.tensor([[1]]), [2], [1])
    assert_close(loss, -torch.tensor(0.75).log())


def test_stack_dataset():
    (batch,) = DataLoader(StackDataset(a=[1, 2], b=["x", "y"]), 2)
    assert batch["a"].tolist() == [1, 2] and batch["b"] == ["x", "y"]
    assert StackDataset([1], [2])[0] == (1, 2)
    with pytest.raises(ValueError, match="Size mismatch"):
        StackDataset([1], [1, 2])


def test_an_uninitialized_model_can_be_saved(tmp_path):
    torch.save(nn.Sequential(nn.LazyLinear(2), nn.LazyBatchNorm1d()), tmp_path / "lazy.pt")
    assert torch.load(tmp_path / "lazy.pt", weights_only=False)(torch.ones(3, 4)).shape == (3, 2)


def test_fusing_keeps_a_frozen_bias_frozen():
    layer = torch.nn.Linear(2, 2).eval()
    layer.bias.requires_grad_(False)
    fused = torch.nn.utils.fuse_linear_bn_eval(layer, torch.nn.BatchNorm1d(2).eval())
    assert (fused.weight.requires_grad, fused.bias.requires_grad) == (True, False)
