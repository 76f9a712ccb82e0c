// Each family of fused kernels, against its definition in elementary ops and in float64.
#include <cmath>

#include "harness.h"

using namespace rushlight;

namespace {

using Inputs = const std::vector<Tensor>&;
using Layer = Tensor (*)(Inputs);

// The result, and then the gradient of each input.
std::vector<Tensor> run_both_ways(Layer layer, Inputs inputs, DType dtype) {
  std::vector<Tensor> leaves;
  leaves.reserve(inputs.size());
  for (const Tensor& input : inputs) leaves.push_back(tensor(input, {dtype}).requires_grad_());
  const Tensor result = layer(leaves);
  const Tensor weights =
      sin(arange(result.numel(), {float64}).square()).view(result.shape()).to(dtype);
  std::vector<Tensor> all = autograd::grad({result}, leaves, {weights});
  all.insert(all.begin(), result);
  return all;
}

void check_fused(const char* name, std::initializer_list<Size> shapes, Layer fused, Layer plain) {
  manual_seed(0);
  std::vector<Tensor> inputs;
  for (const Size& shape : shapes) inputs.push_back(randn(shape));
  const std::vector<Tensor> expected = run_both_ways(plain, inputs, float64);
  for (const DType dtype : {float32, float64}) {
    const std::vector<Tensor> actual = run_both_ways(fused, inputs, dtype);
    for (size_t i = 0; i < actual.size(); ++i) {
      const auto scale = expected[i].abs().max().item<double>();
      harness::check_close(name, actual[i], expected[i], 0,
                           64 * harness::epsilon_of(dtype) * scale);
    }
  }
}

Tensor plain_softmax(const Tensor& x, int64_t dim) { return x.exp() / x.exp().sum(dim, true); }

Tensor standardised(const Tensor& x, IntList dims) {
  const Tensor centred = x - x.mean(dims, true);
  return centred / sqrt(centred.square().mean(dims, true) + 1e-5);
}

Tensor windows_of(const Tensor& images, int64_t size, int64_t step) {
  return images.unfold(2, size, step).unfold(3, size, step);
}

Tensor plain_conv(const Tensor& images, const Tensor& filters, int64_t step) {
  const Tensor patches = windows_of(F::pad(images, {1, 1, 1, 1}), 3, step).unsqueeze(1);
  return (patches * filters[{Ellipsis, None, None, Slice{}, Slice{}}]).sum({2, 5, 6});
}

Tensor plain_lstm(Inputs x) {
  Tensor h = x[1][0];
  Tensor c = x[2][0];
  for (const Tensor step : x[0]) {
    const std::vector<Tensor> gates = (step.mm(x[3].t()) + h.mm(x[4].t())).chunk(4, 1);
    c = (gates[1].sigmoid() * c) + (gates[0].sigmoid() * gates[2].tanh());
    h = gates[3].sigmoid() * c.tanh();
  }
  return h;
}

Tensor plain_gru(Inputs x) {
  Tensor h = x[1][0];
  for (const Tensor step : x[0]) {
    const std::vector<Tensor> in = step.mm(x[2].t()).chunk(3, 1);
    const std::vector<Tensor> own = h.mm(x[3].t()).chunk(3, 1);
    const Tensor fresh = tanh(in[2] + (sigmoid(in[0] + own[0]) * own[2]));
    h = fresh + (sigmoid(in[1] + own[1]) * (h - fresh));
  }
  return h;
}

// A parameter with gaps between its elements takes the composed step.
template <class Optimizer>
void check_steps(const char* name, const decltype(Optimizer::options)& options) {
  for (const DType dtype : {float32, float64}) {
    manual_seed(0);
    const Tensor spaced = randn({37, 2}, {dtype})[{Slice{}, 0}].detach().requires_grad_();
    const Tensor dense = spaced.detach().contiguous().requires_grad_();
    Optimizer optimizer({dense, spaced}, options);
    for (int step = 0; step < 7; ++step) {
      optimizer.zero_grad();
      (dense.sin() + spaced.sin()).sum().backward();
      optimizer.step();
    }
    harness::check_close(name, dense, spaced, 0, 64 * harness::epsilon_of(dtype));
  }
}

}  // namespace

#define CHECK_FUSED(fused, plain, ...)                                 \
  check_fused(                                                         \
      #fused, {__VA_ARGS__}, [](Inputs x) -> Tensor { return fused; }, \
      [](Inputs x) -> Tensor { return plain; })

TEST(fused_softmax_and_cross_entropy) {
  CHECK_FUSED(x[0].softmax(1), plain_softmax(x[0], 1), {5, 37});
  CHECK_FUSED(x[0].softmax(0), plain_softmax(x[0], 0), {5, 37});
  CHECK_FUSED(x[0].log_softmax(1), plain_softmax(x[0], 1).log(), {37, 3});
  CHECK_FUSED(F::cross_entropy(x[0], arange(9)), -plain_softmax(x[0], 1).diagonal().log().mean(),
              {9, 37});
}

TEST(softmax_at_the_edges) {
  for (const DType dtype : {float32, float64}) {
    const Tensor x = zeros({4, 19}, {dtype});
    x.index_put_({0, 17}, NAN).index_put_({1}, -INFINITY).index_put_({2, 3}, 1e30);
    x.index_put_({3, Slice{2}}, -INFINITY);
    const Tensor y = x.softmax(1);
    CHECK(y[Slice{None, 2}].isnan().all().item<bool>());
    CHECK_VALUES((y[{Slice{2}, Slice{None, 4}}]), {{0, 0, 0, 1}, {0.5, 0.5, 0, 0}});
  }
}

TEST(fused_norms) {
  CHECK_FUSED(F::layer_norm(x[0], 37, x[1], x[2]), (standardised(x[0], 1) * x[1]) + x[2], {5, 37},
              {37}, {37});
  CHECK_FUSED(F::rms_norm(x[0], 37, x[1], 1e-5),
              x[0] * x[1] / sqrt(x[0].square().mean(1, true) + 1e-5), {5, 37}, {37});
  CHECK_FUSED(F::batch_norm(x[0], None, None, x[1], x[2], true),
              (standardised(x[0], 0) * x[1]) + x[2], {9, 37}, {37}, {37});
  CHECK_FUSED(F::batch_norm(x[0], None, None, None, None, true), standardised(x[0], {0, 2}),
              {3, 5, 37});
  CHECK_FUSED(F::group_norm(x[0], 2), standardised(x[0].view({3, 2, -1}), 2).view_as(x[0]),
              {3, 6, 19});
}

TEST(fused_linear_and_attention) {
  CHECK_FUSED(F::linear(x[0], x[1], x[2]), (x[0].unsqueeze(1) * x[1]).sum(2) + x[2], {13, 21},
              {37, 21}, {37});
  CHECK_FUSED(F::scaled_dot_product_attention(x[0], x[1], x[2]),
              plain_softmax(x[0].matmul(x[1].mT()) / 3, -1).matmul(x[2]), {1, 2, 37, 9},
              {1, 2, 70, 9}, {1, 2, 70, 9});
  CHECK_FUSED(F::scaled_dot_product_attention(x[0], x[1], x[2], None, 0, true),
              F::normalize(exp(x[0].matmul(x[1].mT()) / 3).tril(), 1, -1).matmul(x[2]),
              {1, 2, 37, 9}, {1, 2, 37, 9}, {1, 2, 37, 9});
}

TEST(fused_convolution_and_pooling) {
  CHECK_FUSED(F::conv2d(x[0], x[1], None, 1, 1), plain_conv(x[0], x[1], 1), {2, 3, 7, 19},
              {5, 3, 3, 3});
  CHECK_FUSED(F::conv2d(x[0].contiguous(channels_last), x[1], None, 2, 1),
              plain_conv(x[0], x[1], 2), {2, 9, 7, 9}, {17, 9, 3, 3});
  CHECK_FUSED(F::conv2d(x[0], x[1], None, 1, 1, 1, 3),
              plain_conv(x[0], x[1] * eye(3).view({3, 3, 1, 1}), 1), {2, 3, 7, 19}, {3, 1, 3, 3});
  CHECK_FUSED(F::max_pool2d(x[0], 2), windows_of(x[0], 2, 2).amax({4, 5}), {2, 3, 6, 38});
  CHECK_FUSED(F::max_pool2d(x[0].contiguous(channels_last), 3, 2),
              windows_of(x[0], 3, 2).amax({4, 5}), {2, 19, 7, 7});
  CHECK_FUSED(F::avg_pool2d(x[0], 3, 1), windows_of(x[0], 3, 1).mean({4, 5}), {2, 3, 6, 21});
  CHECK_FUSED(F::adaptive_avg_pool2d(x[0], {3, 19}), windows_of(x[0], 2, 2).mean({4, 5}),
              {2, 3, 6, 38});
}

TEST(fused_recurrent_cells) {
  CHECK_FUSED(lstm(x[0], {x[1], x[2]}, {x[3], x[4]}, {false}).h_n[0], plain_lstm(x), {2, 3, 5},
              {1, 3, 19}, {1, 3, 19}, {76, 5}, {76, 19});
  CHECK_FUSED(gru(x[0], x[1], {x[2], x[3]}, {false}).h_n[0], plain_gru(x), {2, 3, 5}, {1, 3, 19},
              {57, 5}, {57, 19});
}

TEST(fused_optimizer_steps) {
  check_steps<optim::SGD>("SGD", {.lr = 0.1, .momentum = 0.9, .nesterov = true});
  check_steps<optim::Adam>("Adam", {.lr = 0.1, .amsgrad = true});
  check_steps<optim::AdamW>("AdamW", {.lr = 0.1});
  check_steps<optim::Adamax>("Adamax", {});
  check_steps<optim::NAdam>("NAdam", {});
  check_steps<optim::RAdam>("RAdam", {});
  check_steps<optim::RMSprop>("RMSprop", {.momentum = 0.5, .centered = true});
  check_steps<optim::Adagrad>("Adagrad", {});
  check_steps<optim::Adadelta>("Adadelta", {});
  check_steps<optim::ASGD>("ASGD", {});
  check_steps<optim::Rprop>("Rprop", {});
}
