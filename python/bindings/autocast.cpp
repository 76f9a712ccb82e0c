#include "autocast.h"

#include <algorithm>

#include "cast_cache.h"
#include "core/profile.h"
#include "tensor_object.h"

namespace rushlight::python {
namespace {

// The lower dtype for each DeviceType that has autocast on.
thread_local std::array<std::optional<DType>, 3> lower_dtypes;
thread_local bool caches_casts = true;

std::optional<DType>& lower_dtype(Device device) {
  return lower_dtypes[static_cast<size_t>(device.type)];
}

// The lists follow PyTorch's, and add the ops that it composes from those in them.
constexpr std::string_view kLower =
    "addbmm addmm baddbmm bmm chain_matmul conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
    "conv_transpose3d convolution linalg_matmul linalg_multi_dot linalg_vecdot linear lstm "
    "matmul mm prelu scaled_dot_product_attention";
constexpr std::string_view kLowerOnCpu =
    "inner rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell tensordot";
constexpr std::string_view kLowerOnGpu =
    "addmv addr einsum gru gru_cell lstm_cell mv rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell";
// PyTorch's end in a product, so their results are lower. Here nothing before that is.
constexpr std::string_view kLowerResult =
    "affine_grid corrcoef cov linalg_matrix_power linalg_pinv matrix_power";
// Under PyTorch these run a part in each precision, and the state keeps the wider one.
constexpr std::string_view kWidestOnCpu = "gru gru_cell index_copy lstm_cell";
constexpr std::string_view kWidestOnGpu =
    "addcdiv addcmul atan2 bilinear cross dot grid_sample index_put inner scatter_add tensordot "
    "vdot";
constexpr std::string_view kFloat =
    "binary_cross_entropy_with_logits cdist cosine_embedding_loss cross_entropy ctc_loss "
    "hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss "
    "multi_margin_loss multilabel_margin_loss nll_loss poisson_nll_loss prod smooth_l1_loss "
    "soft_margin_loss triplet_margin_loss";
constexpr std::string_view kFloatOnCpu =
    "binary_cross_entropy cholesky_inverse cholesky_solve fake_quantize_per_tensor_affine fft_fft "
    "fft_fft2 fft_fftn fft_hfft fft_ifft fft_ifft2 fft_ifftn fft_ihfft fft_irfft fft_irfft2 "
    "fft_irfftn fft_rfft fft_rfft2 fft_rfftn geqrf grid_sample inverse linalg_cholesky "
    "linalg_cholesky_ex linalg_cond linalg_eig linalg_eigh linalg_eigvals linalg_eigvalsh "
    "linalg_householder_product linalg_inv linalg_inv_ex linalg_lstsq linalg_lu_factor_ex "
    "linalg_matrix_rank linalg_matrix_sqrth linalg_qr "
    "linalg_solve linalg_svd linalg_svdvals linalg_tensorinv linalg_tensorsolve lu_solve "
    "nanquantile orgqr ormqr pinverse polar quantile stft svd trace triangular_solve "
    "view_as_complex";
// These are float32 only with some arguments; see `is_exempt_on_cpu`.
constexpr std::string_view kSometimesFloatOnCpu =
    "adaptive_avg_pool adaptive_max_pool avg_pool interpolate local_response_norm lp_pool "
    "max_pool3d max_unpool pad";
constexpr std::string_view kFloatOnGpu =
    "acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1 group_norm "
    "gumbel_softmax interpolate layer_norm linalg_matrix_norm linalg_norm linalg_vector_norm log "
    "local_response_norm log10 log1p log2 log_softmax logsumexp norm normalize pdist pow "
    "reciprocal renorm rms_norm "
    "rsqrt sinh softmax softplus sum tan";

bool is_eligible(const Tensor& tensor) {
  return tensor.is_floating_point() && tensor.dtype() != float64 &&
         lower_dtype(tensor.device()).has_value();
}

bool is_float(const Tensor& tensor) { return is_eligible(tensor) && tensor.dtype() == float32; }
bool holds_float(const Operand& operand) {
  return operand.is_tensor() && is_float(operand.tensor());
}

bool is_operand(ArgKind kind) { return kind == ArgKind::Tensor || kind == ArgKind::Operand; }

bool is_all_summed(const Arg& operand, const Arg& dims) {
  int64_t summed = 1;
  for (const int64_t dim : dims.ints) summed *= operand.operand.tensor().size(dim);
  return summed == operand.operand.tensor().numel();
}

// One entry here may stand for several ops of PyTorch's, of which its lists name only some.
bool is_exempt_on_cpu(std::string_view op, const Arg* args) {
  if (op == "_nn_pad")
    return args[2].text != "replicate" && (args[2].text != "reflect" || args[1].ints.size() > 4);
  if (op == "_nn_interpolate") return args[3].text != "area" || args[0].operand.tensor().dim() != 5;
  if (op == "_tensordot") return is_all_summed(args[0], args[2]) && is_all_summed(args[1], args[3]);
  if (op == "_nn_local_response_norm") return args[0].operand.tensor().dim() == 3;
  if (op == "inner") {
    const Tensor& a = args[0].operand.tensor();
    const Tensor& b = args[1].operand.tensor();
    return a.dim() == 0 || b.dim() == 0 || (a.numel() == a.size(-1) && b.numel() == b.size(-1));
  }
  return op.ends_with("_pool") && args[1].integer != 3;
}

}  // namespace

AutocastRule AutocastRule::of(std::string_view op) {
  for (const std::string_view prefix : {"_", "nn_"})
    op.remove_prefix(op.starts_with(prefix) ? prefix.size() : 0);
  const auto in = [word = join({" ", op, " "})](std::string_view list) {
    return join({" ", list, " "}).find(word) != std::string::npos;
  };
  const auto choose = [&in](std::string_view lower, std::string_view widest,
                            std::string_view single) {
    if (in(kLower) || in(lower)) return Precision::Lower;
    if (in(kLowerResult)) return Precision::LowerResult;
    if (in(kFloat) || in(single)) return Precision::Float;
    return in(widest) ? Precision::Widest : Precision::Unchanged;
  };
  // Its gradient overflows float16, and a sigmoid before it has lost the digits already.
  const bool is_unsafe = op == "binary_cross_entropy";
  return {
      in(kSometimesFloatOnCpu) ? Precision::Float : choose(kLowerOnCpu, kWidestOnCpu, kFloatOnCpu),
      is_unsafe ? Precision::Refused : choose(kLowerOnGpu, kWidestOnGpu, kFloatOnGpu)};
}

bool AutocastRule::is_on() {
  return std::ranges::any_of(lower_dtypes, [](const auto& dtype) { return dtype.has_value(); });
}

Autocast::Autocast(AutocastRule rule, const OpEntry& entry, Frame& frame) : rule_(rule) {
  // On the CPU, einsum lowers only the operands of its matrix products, and does so itself.
  if (entry.name == "_einsum" && !frame.args[1].tensors.empty() &&
      frame.args[1].tensors[0].is_cpu()) {
    frame.args[2].given = lower_dtype(kCpu).has_value();
    frame.args[2].integer = static_cast<int64_t>(lower_dtype(kCpu).value_or(float32));
    return;
  }
  if (is_exempt_on_cpu(entry.name, frame.args.data())) rule_.cpu = Precision::Unchanged;
  // These powers multiply nothing.
  if (entry.name.ends_with("matrix_power") && frame.args[1].integer >= -1 &&
      frame.args[1].integer <= 1)
    rule_ = {.cpu = frame.args[1].integer < 0 ? Precision::Float : Precision::Unchanged};
  for (size_t i = 0; i < entry.types.size(); ++i) {
    const Arg& arg = frame.args[i];
    const ArgKind kind = entry.types[i].kind;
    if (!arg.given) continue;
    if (kind == ArgKind::DType) return;  // the caller has chosen
    if (is_operand(kind) && holds_float(arg.operand)) has_float_ = true;
    if (kind == ArgKind::Tensors && std::ranges::any_of(arg.tensors, is_float)) has_float_ = true;
  }
  for (size_t i = 0; i < entry.types.size(); ++i) {
    Arg& arg = frame.args[i];
    const ArgKind kind = entry.types[i].kind;
    if (arg.given && is_operand(kind)) convert(arg.operand);
    if (arg.given && kind == ArgKind::Tensors) {
      std::vector<Tensor>& list = lists_.emplace_back();
      for (const Tensor& tensor : arg.tensors) list.push_back(converted(tensor));
      arg.tensors = list;
    }
  }
}

Autocast::Autocast(AutocastRule rule, Operand& left, Operand& right)
    : rule_(rule), has_float_(holds_float(left) || holds_float(right)) {
  convert(left);
  convert(right);
}

Tensor Autocast::converted(const Tensor& tensor) const {
  if (!is_eligible(tensor)) return tensor;
  const profile::Scope scope([] { return "autocast"; });
  switch (tensor.is_cpu() ? rule_.cpu : rule_.gpu) {
    case Precision::Unchanged:
    case Precision::LowerResult: break;
    case Precision::Lower: {
      const DType lower = lower_dtype(tensor.device()).value_or(float32);
      return caches_casts ? cached_cast(tensor, lower) : tensor.to(lower);
    }
    case Precision::Float: return tensor.to(float32);
    case Precision::Widest: return has_float_ ? tensor.to(float32) : tensor;
    case Precision::Refused:
      fail(
          "binary_cross_entropy and BCELoss are unsafe to autocast; drop the sigmoid, and use "
          "binary_cross_entropy_with_logits or BCEWithLogitsLoss");
  }
  return tensor;
}

Object Autocast::finished(Object result) const {
  if (rule_.gpu != Precision::LowerResult || !is_eligible(tensor_of(result.get()))) return result;
  const Tensor& values = tensor_of(result.get());
  return wrap(values.to(lower_dtype(values.device()).value_or(float32)), Py_TYPE(result.get()));
}

void Autocast::convert(Operand& operand) {
  if (operand.is_tensor()) operand = tensors_.emplace_back(converted(operand.tensor()));
}

void register_autocast(OpTable& table) {
  table.add(
      "_set_autocast(device, dtype=None)",
      [](std::string_view device, std::optional<DType> dtype) {
        lower_dtype(Device::parse(device)) = dtype;
      },
      kFunction, "");
  table.add("clear_autocast_cache()", clear_cast_cache, kFunction,
            "Frees the converted weights that autocast keeps until its outermost block ends.");
  table.add(
      "is_autocast_cache_enabled()", [] { return caches_casts; }, kFunction,
      "Whether autocast converts a weight only once, for as long as it is not written.");
  table.add(
      "set_autocast_cache_enabled(enabled)", [](bool enabled) { caches_casts = enabled; },
      kFunction, "Sets that, for this thread.");
}

}  // namespace rushlight::python
