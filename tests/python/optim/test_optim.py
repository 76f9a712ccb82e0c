"""Optimizers and schedulers. parity/training/optimizers.py compares them all with PyTorch."""

import copy
import inspect
import pickle
import warnings

import numpy as np
import pytest

import rushlight as torch
from rushlight import optim
from rushlight.optim import lr_scheduler

VARIANTS = [
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("Adam", {"amsgrad": True, "maximize": True}),
    ("AdamW", {}),
    ("Adamax", {}),
    ("NAdam", {}),
    ("RAdam", {}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
    ("Adagrad", {"initial_accumulator_value": 0.5}),
    ("Adadelta", {}),
    ("ASGD", {"t0": 1}),
    ("Rprop", {}),
]


def run(name, options, params, steps=7):
    """Steps on a loss that treats each element alike, however it is laid out."""
    optimizer = getattr(optim, name)(params, lr=0.1, **options)
    for _ in range(steps):
        for param in params:
            param.grad = param * 3 - 1
        optimizer.step()
    return optimizer


def with_grad(*shape):
    param = torch.ones(shape, requires_grad=True)
    param.grad = torch.ones(shape)
    return param


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_adamw_follows_its_formula(dtype):
    value = np.linspace(-2, 2, 37)
    param = torch.tensor(value, dtype=dtype)
    run("AdamW", {"weight_decay": 0.2}, [param])
    mean = square = 0
    for step in range(1, 8):
        grad = value * 3 - 1
        mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad**2
        move = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        value = value * 0.98 - 0.1 * move
    np.testing.assert_allclose(param, value, atol=10 * torch.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_every_layout_and_dtype_takes_the_same_steps(name, options):
    start = torch.linspace(-2, 2, 42).view(6, 7)
    spaced = torch.zeros(6, 14)
    params = [start.clone(), start.T.contiguous().T, spaced[:, ::2].copy_(start), start.double()]
    half = start.half()
    run(name, options, [*params, half, torch.ones(0)])
    for param in params[1:]:
        torch.testing.assert_close(param.float(), params[0], atol=1e-5, rtol=1e-5)
    assert not spaced[:, 1::2].any()
    assert (half - params[0]).abs().median() < 0.01


@pytest.mark.parametrize(("name", "options"), [VARIANTS[i] for i in (0, 2, 10)])
def test_a_gpu_takes_the_same_steps(gpu, name, options):
    start, grad = torch.linspace(-2, 2, 301), torch.linspace(1, -3, 300)
    params = [start.clone()[1:], start.to(gpu)[1:]]
    optimizer = getattr(optim, name)(params, lr=0.1, **options)
    for factor in (1, 2, -1):
        for param in params:
            param.grad = (grad * factor).to(param.device)
        optimizer.step()
    torch.testing.assert_close(params[1].cpu(), params[0])


def test_threads_do_not_change_a_step(set_threads):
    results = []
    for threads in (1, 3):
        set_threads(threads)
        params = [torch.linspace(-1, 1, size) for size in (5, 70001, 64, 1, 9000, 129)]
        run("Adam", {}, params, steps=2)
        results.append(torch.cat(params))
    assert torch.equal(*results)


def test_a_parameter_listed_twice_takes_two_steps(set_threads):
    set_threads(2)
    twice, once = with_grad(50000), with_grad(50000)
    with pytest.warns(UserWarning, match="duplicate"):
        optim.Adam([twice, twice]).step()
    optimizer = optim.Adam([once])
    optimizer.step(), optimizer.step()
    assert torch.equal(twice, once)


def test_a_step_counts_as_a_write():
    param = with_grad(2)
    loss = (param * param).sum()
    optim.SGD([param]).step()
    with pytest.raises(RuntimeError, match=r"in.?place"):
        loss.backward()


def test_scripts_may_change_the_state_and_the_options():
    param = with_grad(2)
    optimizer = optim.Adam([param, torch.ones(1)], lr=0.5)
    optimizer.step()
    (state,) = optimizer.state.values()
    assert list(state) == ["step", "exp_avg", "exp_avg_sq"]
    assert (state["step"].dtype, state["step"].shape) == (torch.float32, ())
    state.update(step=0, exp_avg=torch.zeros(2))
    state["exp_avg_sq"].zero_()
    optimizer.param_groups[0]["lr"] = torch.tensor(0.25)
    optimizer.step()
    assert state["step"].item() == 1
    optimizer.state.clear()
    optimizer.step()
    assert param.tolist() == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        ("exp_avg", torch.zeros(1), RuntimeError),
        ("exp_avg", torch.zeros(1).expand(2), RuntimeError),
        ("exp_avg", torch.zeros(2, dtype=torch.int32), RuntimeError),
        ("exp_avg", "text", TypeError),
        ("step", torch.zeros(0), RuntimeError),
    ],
)
def test_a_step_that_raises_changes_nothing(key, value, error):
    first, second = with_grad(2), with_grad(2)
    optimizer = optim.Adam([first, second])
    optimizer.state[second][key] = value
    with pytest.raises(error):
        optimizer.step()
    assert first.tolist() == [1, 1] and first not in optimizer.state


def test_zero_grad():
    param = with_grad(2)
    optimizer = optim.SGD([param])
    param.grad = grad = param * 2
    optimizer.zero_grad(set_to_none=False)
    assert param.grad is grad and not grad.requires_grad and not grad.any()
    optimizer.zero_grad()
    assert param.grad is None


def test_a_differentiable_step():
    start = torch.tensor([1.0, 2.0], requires_grad=True)
    param = start.clone()
    param.grad = start * start
    optim.SGD([param], lr=0.25, differentiable=True).step()
    assert torch.autograd.grad(param.sum(), start)[0].tolist() == [0.5, 0]


@pytest.mark.once
class TestInPython:
    def test_bad_arguments(self):
        param = with_grad(2)
        for error, make in [
            (TypeError, lambda: optim.SGD(param)),
            (TypeError, lambda: optim.SGD([1])),
            (TypeError, lambda: optim.SGD([{"params": {param}}])),
            (ValueError, lambda: optim.SGD([])),
            (ValueError, lambda: optim.SGD([param * 2])),
            (ValueError, lambda: optim.SGD([{"params": param}, {"params": param}])),
            (ValueError, lambda: optim.SGD([param], lr=-1)),
            (ValueError, lambda: optim.SGD([param], nesterov=True)),
            (ValueError, lambda: optim.Adam([param], betas=(0.9, 1.0))),
            (TypeError, lambda: lr_scheduler.StepLR(None, 1)),
            (KeyError, lambda: lr_scheduler.StepLR(optim.SGD([param]), 1, last_epoch=3)),
        ]:
            with pytest.raises(error):
                make()
        saved = optim.SGD([param, with_grad(1)]).state_dict()
        with pytest.raises(ValueError, match="doesn't match the size"):
            optim.SGD([param]).load_state_dict(saved)

    def test_what_scripts_inspect_and_import(self):
        from rushlight.optim.adamw import AdamW

        from rushlight.optim.optimizer import required

        assert vars(optim)["AdamW"] is AdamW and "fused" in inspect.signature(AdamW).parameters
        with pytest.raises(ValueError, match="lr"):
            optim.Optimizer([with_grad(1)], {"lr": required})

    def test_copies_carry_on_alike(self):
        optimizer = run("NAdam", {}, [torch.ones(3)])
        loaded = optim.NAdam([optimizer.param_groups[0]["params"][0].clone()])
        loaded.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        results = []
        for each in (loaded, copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))):
            (param,) = each.param_groups[0]["params"]
            param.grad = torch.ones(3)
            each.step()
            results.append(param.tolist())
        assert results[0] == results[1] == results[2]

    def test_a_subclass_with_hooks_and_foreach_ops(self):
        class Sign(optim.Optimizer):
            def __init__(self, params):
                super().__init__(params, {"lr": 0.25})

            @torch.no_grad()
            def step(self, times=1):
                (group,) = self.param_groups
                signs = torch._foreach_sign([p.grad for p in group["params"]])
                torch._foreach_add_(group["params"], signs, alpha=-group["lr"] * times)

        param, seen = with_grad(1), []
        optimizer = Sign([("weight", param)])
        optimizer.register_step_post_hook(lambda *_: seen.append(param.item()))
        with optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"times": 2})):
            optimizer.step()
        optimizer.step()
        assert seen == [0.5, 0.25]
        assert optimizer.state_dict()["param_groups"][0]["param_names"] == ["weight"]
        with pytest.raises(RuntimeError, match="length"):
            torch._foreach_mul_([param], [1, 2])

    def test_lbfgs_crosses_the_rosenbrock_valley(self):
        x = torch.tensor([-1.2, 1.0], dtype=torch.float64, requires_grad=True)
        optimizer = optim.LBFGS([x], max_iter=100, line_search_fn="strong_wolfe")

        def closure():
            optimizer.zero_grad()
            loss = 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2
            loss.backward()
            return loss

        assert optimizer.step(closure).item() == pytest.approx(24.2)
        assert x.tolist() == pytest.approx([1, 1], abs=1e-4)

    def test_warm_up_then_cosine(self):
        optimizer = optim.SGD([with_grad(1)], lr=1)
        parts = [
            lr_scheduler.LinearLR(optimizer, 0.5, total_iters=2),
            lr_scheduler.CosineAnnealingLR(optimizer, 3),
        ]
        scheduler = lr_scheduler.SequentialLR(optimizer, parts, [2])
        rates = []
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            for _ in range(6):
                rates += scheduler.get_last_lr()
                optimizer.step()
                scheduler.step()
        assert rates == pytest.approx([0.5, 0.75, 1, 0.75, 0.25, 0])

    def test_a_warm_up_of_no_epochs_is_skipped(self):
        optimizer = optim.SGD([with_grad(1)], lr=1)
        parts = [lr_scheduler.LinearLR(optimizer), lr_scheduler.StepLR(optimizer, 5)]
        assert lr_scheduler.SequentialLR(optimizer, parts, [0]).get_last_lr() == [1]

    def test_a_scheduler_warns_if_it_steps_first(self):
        with pytest.warns(UserWarning, match="before `optimizer.step"):
            lr_scheduler.StepLR(optim.SGD([with_grad(1)]), 1).step()


def test_loaded_state_is_a_copy():
    first, second = (optim.SGD([with_grad(2)], lr=1.0, momentum=0.5) for _ in range(2))
    first.step()
    before = copy.deepcopy(first.state_dict()["state"][0]["momentum_buffer"])
    second.load_state_dict(first.state_dict())
    second.step()
    assert first.state_dict()["state"][0]["momentum_buffer"].equal(before)


def test_a_sequence_of_schedules_resumes_from_last_epoch():
    optimizer = optim.SGD([{"params": [with_grad(1)], "initial_lr": 1.0}], lr=1.0)
    parts = [lr_scheduler.ConstantLR(optimizer, 0.1, 2), lr_scheduler.ExponentialLR(optimizer, 0.5)]
    lr_scheduler.SequentialLR(optimizer, parts, [2], last_epoch=4)
    assert optimizer.param_groups[0]["lr"] == 0.125


@pytest.mark.parametrize("name", ["Adam", "AdamW", "Adamax", "NAdam", "RMSprop", "Adagrad"])
def test_float16_survives_zero_small_and_large_gradients(name):
    def trained(dtype):
        weight = torch.ones(3, dtype=dtype, requires_grad=True)
        optimizer = getattr(optim, name)([weight], lr=0.01)
        for factor in (1, 0, 1):
            weight.grad = torch.tensor([0, 2**-12, 2**12], dtype=dtype) * factor
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        return weight.tolist()

    assert trained(torch.float16) == pytest.approx(trained(torch.float32), abs=2e-3)


def test_clipping_float16_gradients_whose_norm_passes_its_range():
    weight = torch.zeros(400, dtype=torch.float16, requires_grad=True)
    weight.grad = torch.full_like(weight, 5000)
    assert torch.nn.utils.clip_grad_norm_([weight], 1.0) == 100_000
    assert weight.grad.tolist() == pytest.approx([0.05] * 400, rel=1e-3)


def test_sparse_adam_moves_a_row_that_was_looked_up_for_nothing():
    table = torch.nn.Embedding.from_pretrained(torch.zeros(3, 1), freeze=False, sparse=True)
    optimizer = optim.SparseAdam(table.parameters(), lr=1)
    for rows, factor in (([0, 1], 1), ([1], 0)):
        optimizer.zero_grad()
        (table(torch.tensor(rows)) * factor).sum().backward()
        optimizer.step()
    assert table.weight.flatten().tolist() == pytest.approx([-1, -1.670058, 0], abs=1e-5)
