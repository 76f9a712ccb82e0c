"""Forms and import paths that PyTorch has replaced, and that programs still use."""

import pytest

import rushlight as torch
from rushlight import nn


def test_a_factor_may_come_before_its_tensors():
    p, g = torch.ones(2), torch.tensor([2.0, 4.0])
    assert p.add_(-0.5, g) is p and p.tolist() == [0, -1]
    assert torch.sub(p, 2, g).tolist() == [-4, -9]
    assert p.addcmul(torch.tensor(0.5), g, g).tolist() == [2, 7]
    assert torch.addcdiv(p, 3, g, g, out=p) is p and p.tolist() == [3, 2]


@pytest.mark.parametrize(
    "name, shapes",
    [
        ("addmm", [(2, 2), (2, 3), (3, 2)]),
        ("addmv", [(2,), (2, 3), (3,)]),
        ("addr", [(2, 3), (2,), (3,)]),
        ("addbmm", [(2, 2), (1, 2, 3), (1, 3, 2)]),
        ("baddbmm", [(1, 2, 2), (1, 2, 3), (1, 3, 2)]),
    ],
)
def test_products_take_beta_and_alpha_first(name, shapes):
    torch.manual_seed(0)
    x, a, b = map(torch.randn, shapes)
    function = getattr(torch, name)
    expected = function(x, a, b, beta=2, alpha=-3)
    assert function(2, x, -3, a, b).equal(expected)
    assert function(2, x, a, b).equal(function(x, a, b, beta=2))
    assert getattr(x, f"{name}_")(2, -3, a, b).equal(expected)


def test_other_extra_arguments_are_still_refused():
    x = torch.ones(2)
    for args in [(x, 2), (x, x), ("2", x), (1, 2, x)]:
        with pytest.raises(TypeError, match="at most 2 positional"):
            x.add(*args)
    with pytest.raises(TypeError, match="alpha"):
        x.add(2, x, alpha=3)


def test_names_from_before_tensors_had_gradients():
    with pytest.warns(UserWarning, match="no_grad"):
        x = torch.autograd.Variable(torch.ones(2), volatile=True)
    assert not x.volatile and nn.init.constant(x, 3).apply_(lambda v: v * v).tolist() == [9, 9]
    x.grad = torch.tensor([3.0, 4.0])
    assert nn.utils.clip_grad_norm([x], 1) == 5


def test_losses_and_optimizers_keep_the_paths_that_pickles_record():
    assert nn.MSELoss.__module__ == "rushlight.nn.modules.loss"
    assert torch.optim.Rprop.__module__ == "rushlight.optim.rprop"


@pytest.mark.once
def test_deep_import_paths(python):
    program = """
import torch, torch._dynamo.config, torch._inductor.config as inductor, torch.functional
from torch.cuda.amp.grad_scaler import GradScaler
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.nn.common_types import _size_2_t
from torch.nn.parallel.distributed import DistributedDataParallel
from torch.nn.utils.weight_norm import WeightNorm
from torch.utils.data._utils.collate import default_collate
from torchvision import models
from torchvision.models.resnet import ResNet
inductor.triton.cudagraphs = torch._dynamo.config.suppress_errors = True
print(*torch.nn.utils.weight_norm(torch.nn.Linear(1, 1)).state_dict())
print(torch.nn.modules.utils._pair(3), default_collate([1, 2]))
models.swin_t(weights=models.Swin_T_Weights.DEFAULT)
"""
    done = python("-m", "rushlight", "-c", program, status=1)
    assert done.stdout == "bias weight_g weight_v\n(3, 3) tensor([1, 2])\n"
    assert "NotImplementedError: Rushlight does not have torchvision.models.swin_t" in done.stderr


def test_range_includes_its_end():
    assert torch.range(1, 4).resize(2, 2).equal(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
    assert torch.range(1, 4).dtype == torch.float32
    assert torch.range(5, 0, -2, dtype=torch.int64).tolist() == [5, 3, 1]
    with pytest.raises(RuntimeError, match="do not lead"):
        torch.range(1, 0)


@pytest.mark.filterwarnings("ignore:.*resized")
def test_range_spares_the_neighbours_of_its_out():
    memory = torch.zeros(9)
    assert torch.range(1, 3, out=memory[1:5:2]).tolist() == [1, 2, 3] and not memory.any()
