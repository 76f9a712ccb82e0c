// Optimizers.
#include "harness.h"

using namespace rushlight;

TEST(sgd_with_momentum) {
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  optim::SGD optimizer({x}, {.lr = 0.25, .momentum = 0.5});
  for (int step = 0; step < 2; ++step) {
    optimizer.zero_grad();
    (x * x).sum().backward();
    optimizer.step();
  }
  CHECK_VALUES(x, {0.0, 0.0});
  CHECK_VALUES(optimizer.states[0].buffers[0], {2.0, 4.0});
}

TEST(adam_finds_a_minimum) {
  const Tensor x = zeros({3}, {.requires_grad = true});
  optim::Adam optimizer({x}, {.lr = 0.1});
  for (int step = 0; step < 300; ++step) {
    optimizer.zero_grad();
    (x - 2).pow(2).sum().backward();
    optimizer.step();
  }
  CHECK(allclose(x, full({3}, 2.0), 1e-4));
  CHECK(optimizer.states[0].scalars[0].item<int>() == 300);
  optimizer.states[0].buffers[0] = zeros({2});
  CHECK_THROWS(Error, "its state", optimizer.step());
}

TEST(adamw_decays_the_weights_themselves) {
  const Tensor x = tensor({4.0}, {.requires_grad = true});
  optim::AdamW optimizer({x}, {.lr = 0.5, .weight_decay = 0.5});
  x.set_grad(zeros(1));
  optimizer.step();
  CHECK_VALUES(x, {3});
}

TEST(an_optimizer_checks_what_it_is_given) {
  const Tensor x = ones({2}, {.requires_grad = true});
  CHECK_THROWS(ValueError, "lr must be", optim::SGD({x}, {.lr = -1}));
  CHECK_THROWS(ValueError, "nesterov", optim::SGD({x}, {.nesterov = true}));
  CHECK_THROWS(ValueError, "betas", optim::AdamW({x}, {.betas = {0.9, 1}}));
  CHECK_THROWS(ValueError, "parameter 1 is not a leaf", optim::Adam({x, x * 0.1}));
  CHECK_THROWS(ValueError, "empty", optim::Adam(std::vector<Tensor>()));
}

TEST(clipping_gradients) {
  const std::vector<Tensor> params{zeros(1), zeros(1), zeros(1)};
  params[0].set_grad(tensor({3.0}));
  params[1].set_grad(tensor({-4.0}));
  CHECK_VALUES(optim::clip_grad_norm_(params, 10), 5);
  CHECK_VALUES(optim::clip_grad_norm_(params, 2.5), 5);
  CHECK(allclose(params[1].grad(), tensor({-2.0})));
  optim::clip_grad_value_(params, 1);
  CHECK_VALUES(cat({params[0].grad(), params[1].grad()}), {1, -1});
}
