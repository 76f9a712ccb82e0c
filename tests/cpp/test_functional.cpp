// nn.functional, as C++ spells it.
#include "harness.h"

using namespace rushlight;

TEST(convolution_and_pooling) {
  const Tensor image = arange(9.0).view({1, 3, 3});
  const Tensor weight = ones({1, 1, 2, 2}, {.requires_grad = true});
  const Tensor response = F::conv(image, weight);
  CHECK_VALUES(response[0], {{8, 12}, {20, 24}});
  F::max_pool(response, 2, {2, 2}).values.sum().backward();
  CHECK_VALUES(weight.grad().flatten(), {4, 5, 7, 8});
}

TEST(a_class_must_be_in_range) {
  CHECK_THROWS(IndexError, "cross_entropy", F::cross_entropy(zeros({2, 3}), tensor({0, 3})));
}

TEST(cross_entropy_passes_over_the_ignored_class) {
  const Tensor logits = zeros({2, 2}, {.requires_grad = true});
  F::cross_entropy(logits, tensor({1, -100})).backward();
  CHECK_VALUES(logits.grad(), {{0.5, -0.5}, {0, 0}});
}

TEST(an_activation_in_place_keeps_its_gradient) {
  const Tensor x = tensor({-2.0, 3.0}, {.requires_grad = true});
  const Tensor y = x.clone();
  F::leaky_relu(y, 0.5, Into::self(y)).sum().backward();
  CHECK_VALUES(y, {-1, 3});
  CHECK_VALUES(x.grad(), {0.5, 1});
}

TEST(an_undefined_tensor_is_an_argument_left_out) {
  const Tensor bias;
  CHECK_VALUES(F::linear(ones(2), ones({1, 2}), bias), {2});
  CHECK_VALUES(F::linear(ones(2), ones({1, 2}), None), {2});
  CHECK_VALUES(F::linear(ones(2), ones({1, 2}), ones(1)), {3});
}

TEST(each_rank_has_its_own_name) {
  const Tensor row = FloatTensor({{1, -2, 3, 4}});
  CHECK_VALUES(F::conv1d(F::relu(row), ones({1, 1, 2})), {{1, 3, 7}});
  CHECK_VALUES(F::conv_transpose1d(row, ones({1, 1, 2})), {{1, -1, 1, 7, 4}});
  CHECK_VALUES(F::max_pool1d(row, 2), {{1, 4}});
  CHECK_VALUES(F::avg_pool1d(row, 2, 1), {{-0.5, 0.5, 3.5}});
  CHECK_VALUES(F::adaptive_max_pool3d(row.view({1, 1, 2, 2}), 1), {{{{4}}}});
  CHECK_THROWS(Error, "conv2d", F::conv2d(row, ones({1, 1, 2})));
}

TEST(resizing_takes_lists_in_braces) {
  const Tensor image = FloatTensor({{{{1, 2}}}});
  CHECK_VALUES(F::interpolate(image, {1, 4}), {{{{1, 1, 2, 2}}}});
  CHECK_VALUES(F::interpolate(image, None, {1, 2}, "bilinear"), {{{{1, 1.25, 1.75, 2}}}});
  CHECK_THROWS(ValueError, "either size", F::interpolate(image, None));
}
