"""Training in several processes, over MPI. mpiexec, torchrun or the program may start them.

PyTorch's other names, such as those of `fsdp` and `rpc`, can be imported, and raise when called.
"""

import os as _os

import rushlight as _rushlight
from rushlight._imports import _lazy
from rushlight.distributed._collectives import (
    all_gather,
    all_gather_into_tensor,
    all_reduce,
    all_to_all,
    all_to_all_single,
    barrier,
    broadcast,
    gather,
    monitored_barrier,
    reduce,
    reduce_scatter,
    reduce_scatter_tensor,
    scatter,
)
from rushlight.distributed._errors import (
    DistBackendError,
    DistError,
    DistNetworkError,
    DistStoreError,
)
from rushlight.distributed._group import ProcessGroup
from rushlight.distributed._messages import P2POp, batch_isend_irecv, irecv, isend, recv, send
from rushlight.distributed._objects import (
    all_gather_object,
    broadcast_object_list,
    gather_object,
    recv_object_list,
    scatter_object_list,
    send_object_list,
)
from rushlight.distributed._reductions import ReduceOp
from rushlight.distributed._work import Work
from rushlight.distributed._world import (
    Backend,
    GroupMember,
    default_pg_timeout,
    destroy_process_group,
    get_backend,
    get_default_backend_for_device,
    get_global_rank,
    get_group_rank,
    get_node_local_rank,
    get_process_group_ranks,
    get_rank,
    get_world_size,
    init_process_group,
    is_backend_available,
    is_initialized,
    new_group,
)

__all__ = [
    "Backend",
    "DistBackendError",
    "DistError",
    "DistNetworkError",
    "DistStoreError",
    "GroupMember",
    "P2POp",
    "ProcessGroup",
    "ReduceOp",
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "all_gather_single",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "broadcast_object_list",
    "default_pg_timeout",
    "destroy_process_group",
    "gather",
    "gather_object",
    "get_backend",
    "get_default_backend_for_device",
    "get_global_rank",
    "get_group_rank",
    "get_node_local_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "irecv",
    "is_available",
    "is_backend_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "is_ucc_available",
    "is_xccl_available",
    "isend",
    "monitored_barrier",
    "new_group",
    "recv",
    "recv_object_list",
    "reduce",
    "reduce_op",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
    "scatter_object_list",
    "send",
    "send_object_list",
]

# PyTorch's other spellings.
all_gather_single = all_gather_into_tensor
reduce_scatter_single = reduce_scatter_tensor
group = GroupMember
reduce_op = ReduceOp


def is_available() -> bool:
    """Always True: a world of one process needs no MPI."""
    return True


is_gloo_available = is_mpi_available = is_available


def is_nccl_available() -> bool:
    """Whether there is a CUDA GPU, which is what scripts mean to ask. MPI serves "nccl" anyway."""
    return _rushlight.cuda.is_available()


def is_ucc_available() -> bool:
    """Always False, so that a script picks a usual backend."""
    return False


is_xccl_available = is_ucc_available


def is_torchelastic_launched() -> bool:
    """Whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in _os.environ


_lazy.complete(__name__)
