// What neural networks are made of: `torch.nn.functional`.
//
//   namespace F = rushlight::functional;
//   Tensor features = F::max_pool2d(F::relu(F::conv2d(images, filters, bias)), 2);
//   Tensor loss = F::cross_entropy(F::linear(features.flatten(1), weight), labels);
//
// Images are (N, C, *spatial), or (C, *spatial) without a batch. A list of one number stands for
// that number in each spatial dimension.
#pragma once

#include <rushlight/reductions.h>
#include <rushlight/special.h>

#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight::functional {

// Activations.

using rushlight::log_softmax;
using rushlight::relu;
using rushlight::sigmoid;
using rushlight::softmax;
using rushlight::tanh;
Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01, Into into = {});
/// A leaky_relu with a slope for each channel, or one for all.
Tensor prelu(const Tensor& input, const Tensor& weight);
/// In training, a leaky_relu whose slopes are drawn from [lower, upper); otherwise, their mean.
Tensor rrelu(const Tensor& input, double lower = 0.125, double upper = 1.0 / 3,
             bool training = false, Into into = {});
Tensor elu(const Tensor& input, double alpha = 1, Into into = {});
Tensor celu(const Tensor& input, double alpha = 1);
Tensor selu(const Tensor& input);
/// `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& input, std::string_view approximate = "none");
Tensor silu(const Tensor& input, Into into = {});
Tensor mish(const Tensor& input);
/// log(1 + exp(beta x)) / beta, and x itself once beta x passes the threshold.
Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);
Tensor logsigmoid(const Tensor& input);
Tensor softsign(const Tensor& input);
Tensor tanhshrink(const Tensor& input);
Tensor hardtanh(const Tensor& input, const Scalar& min_val = -1, const Scalar& max_val = 1,
                Into into = {});
Tensor hardsigmoid(const Tensor& input);
Tensor hardswish(const Tensor& input, Into into = {});
Tensor hardshrink(const Tensor& input, double lambd = 0.5);
Tensor softshrink(const Tensor& input, double lambd = 0.5);
/// Replaces the elements up to `limit` by `value`.
Tensor threshold(const Tensor& input, const Scalar& limit, const Scalar& value);
/// The first half along `dim`, times the sigmoid of the second.
Tensor glu(const Tensor& input, int64_t dim = -1);
/// A differentiable sample of the classes; one-hot if `hard`.
Tensor gumbel_softmax(const Tensor& logits, const Operand& tau = 1, bool hard = false,
                      int64_t dim = -1);

// Layers.

/// input @ weight.T + bias.
Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {});
Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const OptionalTensor& bias = {});
/// Rows of `weight`. With `max_norm`, those that are longer are first shortened in place.
Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<int64_t> padding_idx = {},
                 std::optional<double> max_norm = {}, double norm_type = 2,
                 bool scale_grad_by_freq = false);
/// The "sum", "mean" or "max" of each bag of rows. A bag is a row of a matrix of indices, or a run
/// of a vector that starts at one of the offsets. An empty bag gives zeros.
Tensor embedding_bag(const Tensor& input, const Tensor& weight, const OptionalTensor& offsets = {},
                     std::optional<double> max_norm = {}, double norm_type = 2,
                     bool scale_grad_by_freq = false, std::string_view mode = "mean",
                     const OptionalTensor& per_sample_weights = {},
                     bool include_last_offset = false, std::optional<int64_t> padding_idx = {});
Tensor one_hot(const Tensor& input, int64_t num_classes = -1);
/// softmax(query @ key.T * scale + mask) @ value. A bool mask is true where a query may look, and a
/// query that may look nowhere gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const OptionalTensor& attn_mask = {}, double dropout_p = 0,
                                    bool is_causal = false, std::optional<double> scale = {},
                                    bool enable_gqa = false);

// Dropout. The feature forms drop whole channels; the alpha forms keep the mean and variance.

Tensor dropout(const Tensor& input, double p = 0.5, bool training = true, Into into = {});
Tensor feature_dropout(const Tensor& input, double p = 0.5, bool training = true, Into into = {});
Tensor alpha_dropout(const Tensor& input, double p, bool training, Into into = {});
Tensor feature_alpha_dropout(const Tensor& input, double p, bool training, Into into = {});

// Convolution and pooling: conv1d, conv2d, conv3d, and likewise for the others. A convolution's
// weight is (out channels, in channels / groups, *kernel), and a transposed one's is
// (in channels, out channels / groups, *kernel). A pool's stride defaults to its kernel's size.

#define RUSHLIGHT_DECLARE(rank)                                                                    \
  Tensor conv##rank##d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {}, \
                       IntList stride = 1, IntList padding = 0, IntList dilation = 1,              \
                       int64_t groups = 1);                                                        \
  Tensor conv_transpose##rank##d(const Tensor& input, const Tensor& weight,                        \
                                 const OptionalTensor& bias = {}, IntList stride = 1,              \
                                 IntList padding = 0, IntList output_padding = 0,                  \
                                 int64_t groups = 1, IntList dilation = 1);                        \
  Tensor max_pool##rank##d(const Tensor& input, IntList kernel_size, DimList stride = {},          \
                           IntList padding = 0, IntList dilation = 1, bool ceil_mode = false);     \
  Tensor avg_pool##rank##d(const Tensor& input, IntList kernel_size, DimList stride = {},          \
                           IntList padding = 0, bool ceil_mode = false,                            \
                           bool count_include_pad = true,                                          \
                           std::optional<int64_t> divisor_override = {});                          \
  Tensor adaptive_max_pool##rank##d(const Tensor& input, IntList output_size);                     \
  Tensor adaptive_avg_pool##rank##d(const Tensor& input, IntList output_size);
RUSHLIGHT_DECLARE(1)
RUSHLIGHT_DECLARE(2)
RUSHLIGHT_DECLARE(3)
#undef RUSHLIGHT_DECLARE

// The same for any number of spatial dimensions, which the weight or `rank` gives.

Tensor conv(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
            IntList stride = 1, IntList padding = 0, IntList dilation = 1, int64_t groups = 1);
Tensor conv_transpose(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = {},
                      IntList stride = 1, IntList padding = 0, IntList output_padding = 0,
                      int64_t groups = 1, IntList dilation = 1);
/// The patches of an image as columns, and the sum of such columns as an image.
Tensor im2col(const Tensor& input, IntList kernel_size, IntList dilation = 1, IntList padding = 0,
              IntList stride = 1);
Tensor col2im(const Tensor& input, IntList output_size, IntList kernel_size, IntList dilation = 1,
              IntList padding = 0, IntList stride = 1);

/// Also gives the indices, which count through one channel of one image.
ValuesIndices max_pool(const Tensor& input, int64_t rank, IntList kernel_size, DimList stride = {},
                       IntList padding = 0, IntList dilation = 1, bool ceil_mode = false);
Tensor avg_pool(const Tensor& input, int64_t rank, IntList kernel_size, DimList stride = {},
                IntList padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                std::optional<int64_t> divisor_override = {});
Tensor lp_pool(const Tensor& input, int64_t rank, double norm_type, IntList kernel_size,
               DimList stride = {}, bool ceil_mode = false);
/// Puts what max_pool found back in its places, among zeros.
Tensor max_unpool(const Tensor& input, const Tensor& indices, int64_t rank, IntList kernel_size,
                  DimList stride = {}, IntList padding = 0, DimList output_size = {});
ValuesIndices adaptive_max_pool(const Tensor& input, int64_t rank, IntList output_size);
Tensor adaptive_avg_pool(const Tensor& input, int64_t rank, IntList output_size);

// Resizing.

/// `widths` has a pair for each of the last dimensions, last first. The mode is "constant",
/// "reflect", "replicate" or "circular".
Tensor pad(const Tensor& input, IntList widths, std::string_view mode = "constant",
           const std::optional<Scalar>& value = {});
/// Resizes a batch to `size`, or by `scale_factor`, with an entry for each spatial dimension:
/// `interpolate(x, {8, 8})` or `interpolate(x, None, {2, 2}, "bilinear")`.
Tensor interpolate(const Tensor& input, DimList size, const std::vector<double>& scale_factor = {},
                   std::string_view mode = "nearest", std::optional<bool> align_corners = {},
                   bool recompute_scale_factor = false, bool antialias = false);
/// Reads a batch at the points of `grid`, whose coordinates run from -1 to 1, x first.
Tensor grid_sample(const Tensor& input, const Tensor& grid, std::string_view mode = "bilinear",
                   std::string_view padding_mode = "zeros", bool align_corners = false);
/// The grid that applies a batch of affine maps to images of this size.
Tensor affine_grid(const Tensor& theta, IntList size, bool align_corners = false);
Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor);
Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor);
Tensor channel_shuffle(const Tensor& input, int64_t groups);

// Normalization and distances.

/// In training, uses the batch's statistics and moves the running ones toward them.
Tensor batch_norm(const Tensor& input, const OptionalTensor& running_mean,
                  const OptionalTensor& running_var, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, bool training = false, double momentum = 0.1,
                  double eps = 1e-5);
Tensor instance_norm(const Tensor& input, const OptionalTensor& running_mean = {},
                     const OptionalTensor& running_var = {}, const OptionalTensor& weight = {},
                     const OptionalTensor& bias = {}, bool use_input_stats = true,
                     double momentum = 0.1, double eps = 1e-5);
Tensor layer_norm(const Tensor& input, IntList normalized_shape, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, double eps = 1e-5);
Tensor group_norm(const Tensor& input, int64_t num_groups, const OptionalTensor& weight = {},
                  const OptionalTensor& bias = {}, double eps = 1e-5);
Tensor rms_norm(const Tensor& input, IntList normalized_shape, const OptionalTensor& weight = {},
                std::optional<double> eps = {});
Tensor local_response_norm(const Tensor& input, int64_t size, double alpha = 1e-4,
                           double beta = 0.75, double k = 1);
/// input / max(norm(input), eps).
Tensor normalize(const Tensor& input, double p = 2, DimList dim = 1, double eps = 1e-12);
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim = 1, double eps = 1e-8);
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p = 2, double eps = 1e-6,
                         bool keepdim = false);
/// The distance between each pair of rows.
Tensor pdist(const Tensor& input, double p = 2);

// Losses. `reduction` is "none", "mean" or "sum".

Tensor mse_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
                const OptionalTensor& weight = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
               const OptionalTensor& weight = {});
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      std::string_view reduction = "mean", double beta = 1);
Tensor huber_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
                  double delta = 1, const OptionalTensor& weight = {});
/// The input is (C), (N, C) or (N, C, ...), and the target holds classes.
Tensor nll_loss(const Tensor& input, const Tensor& target, const OptionalTensor& weight = {},
                int64_t ignore_index = -100, std::string_view reduction = "mean");
/// The target holds classes, or probabilities in the input's shape.
Tensor cross_entropy(const Tensor& input, const Tensor& target, const OptionalTensor& weight = {},
                     int64_t ignore_index = -100, std::string_view reduction = "mean",
                     double label_smoothing = 0);
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const OptionalTensor& weight = {}, std::string_view reduction = "mean");
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const OptionalTensor& weight = {},
                                        std::string_view reduction = "mean",
                                        const OptionalTensor& pos_weight = {});
/// The input holds logarithms. Also takes the reduction "batchmean".
Tensor kl_div(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
              bool log_target = false);
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input = true,
                        bool full = false, double eps = 1e-8, std::string_view reduction = "mean");
Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& variance,
                         bool full = false, double eps = 1e-6, std::string_view reduction = "mean");
/// Connectionist temporal classification of (T, N, C) log-probabilities. The targets are padded
/// rows, or are joined end to end. As in PyTorch, the gradient assumes a log_softmax before it.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, IntList input_lengths,
                IntList target_lengths, int64_t blank = 0, std::string_view reduction = "mean",
                bool zero_infinity = false);
Tensor multi_margin_loss(const Tensor& input, const Tensor& target, int64_t p = 1,
                         double margin = 1, const OptionalTensor& weight = {},
                         std::string_view reduction = "mean");
/// Each row of the target lists classes, up to its first -1.
Tensor multilabel_margin_loss(const Tensor& input, const Tensor& target,
                              std::string_view reduction = "mean");
Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                        std::string_view reduction = "mean");
Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                   const OptionalTensor& weight = {},
                                   std::string_view reduction = "mean");
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, double margin = 1,
                            std::string_view reduction = "mean");
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           double margin = 0, std::string_view reduction = "mean");
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             double margin = 0, std::string_view reduction = "mean");
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           double margin = 1, double p = 2, double eps = 1e-6, bool swap = false,
                           std::string_view reduction = "mean");

}  // namespace rushlight::functional
#pragma GCC visibility pop
