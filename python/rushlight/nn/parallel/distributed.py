"""One model, trained by several ranks that each see a part of every batch."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import rushlight
from rushlight import _C
from rushlight._core._tensor import Tensor
from rushlight.distributed import _world, all_gather_object
from rushlight.nn.modules.module import Module
from rushlight.nn.parallel._averager import NAME, Averager
from rushlight.nn.parallel._buckets import Buckets
from rushlight.nn.parallel._joining import Joining, Step
from rushlight.nn.parallel.data_parallel import _moved
from rushlight.nn.parameter import is_lazy

__all__ = ["DistributedDataParallel"]

_DEFAULT_BUCKET_MB = 25


def _index_of(device: Any) -> int:
    return device if isinstance(device, int) else rushlight.device(device).index or 0


class DistributedDataParallel(Module):
    """Starts `module` from rank 0's weights, and makes backward average its gradients over ranks.

    Each forward pass first takes rank 0's buffers, unless `forward_sync_buffers` or
    `broadcast_buffers` is False. Inputs go to the device in `device_ids`, if there is one.
    Every parameter must get a gradient, unless `find_unused_parameters` or `static_graph` is True.

    Small gradients travel in buckets of up to `bucket_cap_mb` MiB, and large ones are averaged
    where they lie. No bucket is kept, and none holds a parameter that no rank used, which is all
    that `gradient_as_bucket_view`, `batched_grad_copy` and `skip_all_reduce_unused_params` ask.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: _world.Group = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        delay_all_reduce_named_params: None = None,
        param_to_hook_all_reduce: None = None,
        mixed_precision: None = None,
        device_mesh: None = None,
        skip_all_reduce_unused_params: bool = False,
        bucket_cap_mb_list: None = None,
        batched_grad_copy: bool = False,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        unsupported = {
            "delay_all_reduce_named_params": delay_all_reduce_named_params,
            "param_to_hook_all_reduce": param_to_hook_all_reduce,
            "mixed_precision": mixed_precision,
            "device_mesh": device_mesh,
            "bucket_cap_mb_list": bucket_cap_mb_list,
        }
        for option, value in unsupported.items():
            if value is not None:
                raise NotImplementedError(f"{NAME}: {option} is not supported; leave it out")
        self.process_group = _world.own_group(NAME, process_group)
        self.module = module
        self.dim = dim
        self.find_unused_parameters = find_unused_parameters
        self.static_graph = static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        megabytes = _DEFAULT_BUCKET_MB if bucket_cap_mb is None else bucket_cap_mb
        self.bucket_bytes_cap = int(megabytes * 2**20)
        syncs = broadcast_buffers if forward_sync_buffers is None else forward_sync_buffers
        self.broadcast_buffers = syncs is None or syncs
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))

        parameters = self._shared(module.named_parameters())
        if any(map(is_lazy, parameters.values())):
            raise RuntimeError(f"{NAME}: run a forward pass first, to initialize the lazy modules")
        if not any(parameter.requires_grad for parameter in parameters.values()):
            raise RuntimeError(f"{NAME} is not needed, since no parameter requires a gradient")
        self._choose_devices(list(parameters.values()), device_ids, output_device)
        if init_sync:
            takes_buffers = self.broadcast_buffers or forward_sync_buffers is not None
            buffers = self._shared(module.named_buffers()) if takes_buffers else {}
            self._check_same_model(parameters | buffers)
            self._broadcast("weights", parameters | buffers, root=0)
        self._joining: Joining | None = None
        self._averager = self._new_averager()

    def _shared(self, named: Iterator[tuple[str, Any]]) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in named if name not in self.parameters_to_ignore}

    def _new_averager(self) -> Averager:
        parameters = self._shared(self.module.named_parameters())
        is_lenient = self.find_unused_parameters or self.static_graph
        buckets = Buckets(self.process_group, self.bucket_bytes_cap)
        return Averager(parameters, self.process_group, buckets, is_lenient)

    def _choose_devices(
        self, parameters: list[Tensor], device_ids: Sequence[Any] | None, output_device: Any
    ) -> None:
        self.device = parameters[0].device
        self.device_type = self.device.type
        places = {parameter.device for parameter in parameters}
        if device_ids and len(device_ids) > 1:
            raise ValueError(f"{NAME}: device_ids may name one device at most, not {device_ids}")
        if (device_ids or output_device) and (self.device_type == "cpu" or len(places) > 1):
            raise ValueError(
                f"{NAME}: device_ids and output_device are for a model on one GPU, but this one is"
                f" on {', '.join(sorted(map(str, places)))}; leave them out"
            )
        self.device_ids = [_index_of(device_ids[0])] if device_ids else None
        self.output_device = output_device

    def _check_same_model(self, tensors: dict[str, Tensor]) -> None:
        mine = [f"{tensor.dtype}{list(tensor.shape)}" for tensor in tensors.values()]
        everyones: list[Any] = [None] * self.process_group.size()
        all_gather_object(everyones, mine, self.process_group)
        for rank, theirs in zip(self.process_group._ranks, everyones, strict=True):
            problem = f"it has {len(mine)} parameters and buffers here, and {len(theirs)}"
            for name, here, there in zip(tensors, mine, theirs, strict=False):
                if here != there:
                    problem = f"{name} is {here} here, and {there}"
                    break
            if theirs != mine:
                raise RuntimeError(f"{NAME} expects the same model, but {problem} on rank {rank}")

    def _broadcast(self, what: str, tensors: dict[str, Tensor], root: int) -> None:
        group = self.process_group
        if tensors and group.size() > 1:
            steps = Buckets(group, self.bucket_bytes_cap).broadcast(tensors.values(), root)
            layout = zlib.crc32(repr([(x.dtype, x.numel()) for x in tensors.values()]).encode())
            group._begin(NAME, f"sharing {len(tensors)} {what} (layout {layout:08x})", steps).wait()

    def _share_buffers(self, step: Step) -> None:
        if step.shares_buffers:
            self._broadcast("buffers", self._shared(self.module.named_buffers()), step.root)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        is_recorded = _C.is_grad_enabled()
        if is_recorded:
            self._averager.before_forward()
        shares_buffers = self.broadcast_buffers and self.require_forward_param_sync
        averages, size = is_recorded and self.require_backward_grad_sync, self.process_group.size()
        step = Step(shares_buffers, averages, root=0, active_count=size, divisor=size)
        if self._joining:
            step = self._joining.announce(step) or step
        self._share_buffers(step)
        if self.device_ids:
            place = rushlight.device(self.device_type, self.device_ids[0])
            inputs, kwargs = _moved((inputs, kwargs), place)
        output = self.module(*inputs, **kwargs)
        self.require_forward_param_sync = step.averages
        if is_recorded:
            output = self._averager.after_forward(output, step)
        return output

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of forward passes inside add up on each rank, until one outside is averaged."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    @contextmanager
    def join(
        self,
        divide_by_initial_world_size: bool = True,
        enable: bool = True,
        throw_on_early_termination: bool = False,
    ) -> Iterator[None]:
        """For a training loop in which some ranks have fewer batches than others.

        A rank that finishes stays to add zeros to the others' gradients, and in the end takes the
        weights of the last to finish. With `throw_on_early_termination`, all ranks raise instead.
        """
        if not enable:
            yield
            return
        self._joining = Joining(
            self.process_group, divide_by_initial_world_size, throw_on_early_termination
        )
        try:
            yield
            while step := self._joining.announce(None):
                self._share_buffers(step)
                self.require_forward_param_sync = step.averages
                if step.averages:
                    self._averager.stand_in(step)
            buffers = self._shared(self.module.named_buffers()) if self.broadcast_buffers else {}
            weights = self._shared(self.module.named_parameters()) | buffers
            self._broadcast("weights", weights, self._joining.last_active)
        finally:
            self._joining = None

    def register_comm_hook(self, state: object, hook: object) -> NoReturn:
        """Not supported."""
        raise NotImplementedError(f"{NAME} always averages; communication hooks are not supported")

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        return {"rank": self.process_group.rank(), "world_size": self.process_group.size()}

    def _set_static_graph(self) -> None:
        self.static_graph = True
        self._averager = self._new_averager()

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(module: Module, names: Sequence[str]) -> None:
        module._ddp_params_and_buffers_to_ignore = names

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key != "_averager"}
        if self.process_group is _world.GroupMember.WORLD:
            state["process_group"] = None
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.process_group = _world.own_group(NAME, state["process_group"])
        self._averager = self._new_averager()
