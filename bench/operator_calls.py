"""A call of each operator of the parity corpus, and of some others.

With `N = SIDE` an input has about 10 MB. `part(count)` shrinks a batch as `N * N` shrinks.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

SIDE = 1600

# A call is given the inputs that it names. Those of `LEAVES` get gradients.
LEAVES = {
    **dict.fromkeys("xyz", "rand(N, N)"),
    "signed": "rand(N, N).sub_(0.5).mul_(6)",
    "vector": "rand(N)",
    "flat": "rand(N * N)",
    "waves": "torch.complex(rand(N, N // 2).float(), rand(N, N // 2).float())",
    "definite": "eye(N).add_(1 / N)",
    "batch": "rand(part(256), 100, 100)",
    "batch2": "rand(part(256), 100, 100)",
    "triples": "rand(N * N // 3, 3)",
    "points": "rand(N, 64)",
    "points2": "rand(N, 64)",
    "tall": "rand(N * 16, 100)",
    "tall2": "rand(N * 16, 100)",
    "lines": "rand(part(16), 32, 5000)",
    "images": "rand(part(20), 32, 64, 64)",
    "volumes": "rand(part(10), 8, 32, 32, 32)",
    "channel": "rand(32)",
    "kernel1": "rand(32, 32, 3)",
    "kernel2": "rand(32, 32, 3, 3)",
    "kernel3": "rand(8, 8, 3, 3, 3)",
    "grid2": "rand(part(20), 64, 64, 2).mul_(2).sub_(1)",
    "grid3": "rand(part(10), 32, 32, 32, 3).mul_(2).sub_(1)",
    **dict.fromkeys("qkv", "rand(part(4), 10, N * 16 // 25, 64)"),
}
CONSTANTS = {
    "chances": "rand(N, N)",
    "mask": "torch.empty(N, N, dtype=torch.bool).random_(2)",
    **dict.fromkeys("ij", "torch.randint(N, (N, N // 2))"),
    "visible": "rand(N * 16 // 25, N * 16 // 25) < 0.5",
    "rows": "torch.randperm(N)",
    "labels": "torch.randint(100, (N * 16,))",
    "words": "torch.randint(N, (N, 50))",
    "edges": "torch.linspace(0, 1, 100).to(dtype)",
    "window": "torch.hann_window(400)",
    "spectrum": "torch.ones(201, part(6400), dtype=torch.complex64)",
    "pivots": "torch.arange(1, N + 1, dtype=torch.int32)",
    "lstm": "torch.nn.LSTM(100, 100, dtype=dtype)",
    "gru": "torch.nn.GRU(100, 100, dtype=dtype)",
    "encoder": "torch.nn.TransformerEncoderLayer(100, 4, 400, 0, dtype=dtype).eval()",
}

# Arguments, and the operators that take them. `F` stands for `nn.functional`.
_ARGUMENTS = {
    "x": """abs acos acosh all amax amin aminmax angle any argmax argmin argsort argwhere asin asinh
        atan atanh atleast_1d atleast_2d bernoulli ceil clone conj corrcoef cos cosh count_nonzero
        cov deg2rad diagonal diff digamma empty_like erf erfc erfinv exp exp2 expm1 fft.fft fft.fft2
        fft.fftn fft.fftshift fft.ifftshift fft.rfft fft.rfft2 fft.rfftn flatten fliplr flipud floor
        frac histc isfinite isinf isnan lgamma linalg.diagonal linalg.matrix_norm linalg.norm
        linalg.vector_norm log log10 log1p log2 logical_not logit max mean median min mode
        nan_to_num nanmean nansum neg nonzero norm ones_like positive prod rad2deg rand_like
        randn_like ravel reciprocal rot90 round rsqrt sigmoid sign sin sinc sinh sort special.entr
        special.ndtr sqrt square squeeze std std_mean sum t tan tanh trace trapezoid tril triu trunc
        unbind unique unique_consecutive var var_mean zeros_like Tensor.bfloat16 Tensor.bool
        Tensor.byte Tensor.char Tensor.double Tensor.float Tensor.half Tensor.int Tensor.long
        Tensor.short F.dropout F.glu F.normalize F.gumbel_softmax nanmedian""",
    "signed": "F.elu F.gelu F.leaky_relu F.logsigmoid F.relu F.silu F.softplus F.mish F.hardswish",
    "x, y": """add allclose atan2 block_diag complex dist div eq equal floor_divide fmod ge gt hypot
        inner isclose le linalg.vecdot logaddexp logical_and logical_or logical_xor lt matmul
        maximum minimum mm mul ne nextafter normal polar pow remainder sub true_divide xlogy
        Tensor.__radd__ Tensor.__rdiv__ Tensor.__rmatmul__ Tensor.__rmod__ Tensor.__rmul__
        Tensor.__rpow__ Tensor.__rsub__ Tensor.expand_as Tensor.reshape_as Tensor.view_as
        F.cosine_similarity F.huber_loss F.l1_loss F.mse_loss F.pairwise_distance
        F.smooth_l1_loss""",
    "x, y, z": "addcdiv addcmul addmm clamp lerp F.triplet_margin_loss F.gaussian_nll_loss",
    "x, 0": """all amax any argmax argsort cummax cummin cumprod cumsum log_softmax logcumsumexp
        logsumexp max mean median min nanmean nansum prod softmax sort std sum unsqueeze var""",
    "x, 1": """cummax cumprod cumsum kthvalue log_softmax logcumsumexp logsumexp max median prod
        roll softmax std_mean var_mean linalg.vector_norm""",
    "x, 4": """chunk fill full_like linalg.matrix_power linalg.vector_norm multinomial norm pow
        randint_like repeat_interleave split tensor_split topk""",
    "x, 0.5": "clamp_max clamp_min quantile",
    "x, 0.5, 1": "quantile",
    "x, 0, 1": "movedim select transpose",
    "x, (1, 0)": "flip permute",
    "x, (1, 2)": "tile Tensor.repeat",
    "x, (N, N)": "Tensor.new_empty Tensor.new_ones Tensor.new_zeros Tensor.view reshape",
    "x, (N,), vector": "F.layer_norm F.rms_norm",
    "x, chances": """F.binary_cross_entropy F.binary_cross_entropy_with_logits F.cross_entropy
        F.kl_div F.poisson_nll_loss F.multilabel_soft_margin_loss F.soft_margin_loss""",
    "x, rows": "F.cross_entropy F.nll_loss F.multi_margin_loss",
    "x, vector": "broadcast_tensors mv",
    "x, edges": "bucketize isin",
    "x, 0, rows, y": "index_add index_copy",
    "x, 1, i, y[:, : N // 2]": "scatter scatter_add",
    "[x, y]": "cat column_stack dstack hstack stack vstack",
    "[x, y, z]": "linalg.multi_dot",
    "i": "bitwise_not unique",
    "i, j": """bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor isin
        Tensor.__rand__ Tensor.__ror__""",
    "N, N": "empty eye ones randn tril_indices triu_indices zeros",
    "0, 1, N * N": "linspace logspace",
    "vector": "diag diag_embed diagflat",
    "vector, vector": "cartesian_prod outer",
    "vector, (N, N)": "broadcast_to Tensor.expand",
    "flat, flat": "dot",
    "waves": """abs angle conj fft.ifft fft.ifft2 fft.ifftn fft.irfft fft.irfft2 fft.irfftn imag
        real view_as_real""",
    "definite": """linalg.cholesky linalg.cholesky_ex linalg.cond linalg.det linalg.eigvalsh
        linalg.inv linalg.lu_factor linalg.matrix_rank linalg.pinv linalg.qr linalg.slogdet
        linalg.svdvals logdet matrix_exp""",
    "definite, x": "cholesky_solve linalg.lstsq linalg.solve",
    "batch": "linalg.eigh linalg.eigvals linalg.inv linalg.svd matrix_exp",
    "batch, batch2": "bmm matmul",
    "triples, triples": "cross linalg.cross",
    "points": "pdist",
    "points, points2": "cdist",
    "tall": "linalg.qr linalg.pinv svd",
    "lines, 2": "F.avg_pool1d F.max_pool1d",
    "images": "F.dropout2d F.instance_norm",
    "images, 2": "F.avg_pool2d F.max_pool2d F.pixel_shuffle",
    "images, 3": "F.unfold F.local_response_norm",
    "images, 3, 1, 1": "F.avg_pool2d F.max_pool2d",
    "images, 7": "F.adaptive_avg_pool2d F.adaptive_max_pool2d",
    "images, kernel2": "F.conv2d F.conv_transpose2d",
    "volumes, 2": "F.avg_pool3d F.max_pool3d",
    "q, k, v": "F.scaled_dot_product_attention",
}

_OTHERS = """
    Tensor.T: x.T
    Tensor.mH: waves.mH
    Tensor.mT: batch.mT
    Tensor.__getitem__: x[rows]; x[mask]; x[rows[:, None], rows]; x[:, rows]
    Tensor.contiguous: x.T.contiguous()
    Tensor.exponential_: chances.exponential_()
    Tensor.item: x[0, 0].item()
    Tensor.new_full: x.new_full((N, N), 2)
    Tensor.resize_: chances.resize_(N + 1, N)
    Tensor.to: x.to(torch.float64)
    Tensor.unfold: x.unfold(1, 4, 2)
    Tensor.uniform_: chances.uniform_()
    addmv: vector.addmv(x, vector)
    arange: torch.arange(N * N // 2)
    as_strided: x.as_strided((N, N // 2), (N, 2)); x.as_strided((N, N), (N // 2, 1))
    baddbmm: batch.baddbmm(batch, batch2)
    bincount: i.view(-1).bincount()
    broadcast_shapes: torch.broadcast_shapes(x.shape, y.shape)
    cdist: torch.cdist(points, points2, 1); torch.cdist(x[:20], y, 3)
    einsum: torch.einsum("bij,bjk->bik", batch, batch2); torch.einsum("ij,ij->i", x, y)
    full: torch.full((N, N), 2.0)
    gather: x.gather(1, i); x.gather(0, rows[:, None].expand(N, N))
    histogram: torch.histogram(chances, 100)
    index_fill: x.index_fill(1, rows, 2)
    index_put: x.index_put((rows,), y); x.index_put((i, j), y[:, ::2], True)
    index_select: x.index_select(0, rows); x.index_select(1, rows)
    istft: torch.istft(spectrum, 400, window=window)
    kron: torch.kron(x[:40, :40], y[:40, :40]); torch.kron(x, y[:1, :2])
    linalg.eig: torch.linalg.eig(batch)[1].abs()
    linalg.lu_solve: torch.linalg.lu_solve(definite, pivots, x)
    linalg.solve_triangular: torch.linalg.solve_triangular(definite, x, upper=True)
    masked_fill: x.masked_fill(mask, 2)
    masked_scatter: x.masked_scatter(mask, y)
    masked_select: x.masked_select(mask)
    matmul: x[:200, None] @ y[None]; batch @ batch2[0]; batch2[0] @ batch; x[:1] @ y
    meshgrid: torch.meshgrid(vector, vector, indexing="ij")
    narrow: x.narrow(0, 1, N - 1)
    randint: torch.randint(9, (N, N // 2))
    repeat_interleave: x.repeat_interleave(rows % 3, 0)
    scatter_reduce: x.scatter_reduce(1, i, y[:, ::2], "mean")
    scatter_reduce: x.scatter_reduce(1, i, y[:, ::2], "amax")
    searchsorted: torch.searchsorted(edges, x)
    stft: torch.stft(flat[: N * N // 4], 400, window=window, return_complex=True)
    take: x.take(i)
    take_along_dim: x.take_along_dim(i, 1)
    tensordot: torch.tensordot(x, y, 1)
    unflatten: x.unflatten(1, (2, -1))
    view_as_complex: torch.view_as_complex(x.view(N, -1, 2))
    where: torch.where(mask, x, y)
    zero_: chances.zero_()
    F.batch_norm: F.batch_norm(images, None, None, channel, channel, True)
    F.bilinear: F.bilinear(tall[:N], tall2[:N], batch)
    F.conv1d: F.conv1d(lines, kernel1)
    F.conv2d: F.conv2d(images, kernel2[:, :1], groups=32)
    F.conv2d: F.conv2d(images, kernel2[:, :1], stride=2, padding=1, groups=32)
    F.prelu: F.prelu(images, channel)
    F.conv3d: F.conv3d(volumes, kernel3)
    F.cross_entropy: F.cross_entropy(tall, labels, label_smoothing=0.1)
    F.embedding: F.embedding(rows, x)
    F.embedding_bag: F.embedding_bag(words, x); F.embedding_bag(words, x, mode="max")
    F.embedding_bag: F.embedding_bag(words, x, mode="sum", per_sample_weights=y[:, :50])
    F.fold: F.fold(images.flatten(2), 65, 2)
    F.grid_sample: F.grid_sample(images, grid2); F.grid_sample(images, grid2, "bicubic")
    F.grid_sample: F.grid_sample(volumes, grid3); F.grid_sample(images, grid2, "nearest")
    F.group_norm: F.group_norm(images, 4, channel, channel)
    F.interpolate: F.interpolate(images, 96); F.interpolate(images, 96, mode="bilinear")
    F.interpolate: F.interpolate(images, 96, mode="bicubic"); F.interpolate(images, 40, mode="area")
    F.interpolate: F.interpolate(images, 40, mode="bilinear", antialias=True)
    F.interpolate: F.interpolate(volumes, 40, mode="trilinear")
    F.linear: F.linear(x, y, vector); F.linear(x[0].clone(), y)
    F.one_hot: F.one_hot(labels[::2], 100)
    F.pad: F.pad(images, [2] * 4); F.pad(images, [2] * 4, "reflect")
    F.pad: F.pad(images, [2] * 4, "circular"); F.pad(images, [2] * 4, "replicate")
    float64: x.double().sin(); x.double().erf()
    sum: triples.sum(0); triples.sum(1)
    F.scaled_dot_product_attention: F.scaled_dot_product_attention(q, k, v, visible)
    F.scaled_dot_product_attention: F.scaled_dot_product_attention(q, k, v, is_causal=True)
    grouped attention: F.scaled_dot_product_attention(q, k[:, :2], v[:, :2], enable_gqa=True)
    nn.GRU: gru(batch)[0]
    nn.LSTM: lstm(batch)[0]
    nn.TransformerEncoderLayer: encoder(batch)
"""


def _call(operator: str, arguments: str) -> str:
    return f"{operator if operator.startswith('F.') else 'torch.' + operator}({arguments})"


_LINES = [line.strip().split(": ", 1) for line in _OTHERS.strip().splitlines()]
# Each operator's name, with one call of it.
CALLS = [
    *((name, _call(name, given)) for given, names in _ARGUMENTS.items() for name in names.split()),
    *((name, call) for name, calls in _LINES for call in calls.split("; ")),
]


def scope_for(
    torch: Any, call: str, dtype: Any, side: int, prepare: Callable[[Any], Any]
) -> dict[str, Any]:
    """What a call needs. Each of its `LEAVES` goes through `prepare`."""
    scope = {"torch": torch, "F": torch.nn.functional, "N": side, "dtype": dtype}
    scope |= {"rand": partial(torch.rand, dtype=dtype), "eye": partial(torch.eye, dtype=dtype)}
    scope["part"] = lambda count: max(count * side**2 // SIDE**2, 1)
    for name in sorted(set(re.findall(r"(?<![.\w])\w+", call))):
        if name in LEAVES:
            scope[name] = prepare(eval(LEAVES[name], scope))
        elif name in CONSTANTS:
            scope[name] = eval(CONSTANTS[name], scope)
    return scope
