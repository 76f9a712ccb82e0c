// Generators, samplers and quantized tensors.
#include "harness.h"

using namespace rushlight;

TEST(a_generator_repeats_the_default_stream) {
  const Generator generator;
  generator.manual_seed(7);
  manual_seed(7);
  CHECK(equal(randn({20}, {}, &generator), randn({20})));
  const Tensor state = generator.get_state();
  const Tensor first = exponential_(empty({4}), 2, &generator);
  set_rng_state(state);
  CHECK(equal(exponential_(empty({4}), 2), first));
  CHECK_THROWS(Error, "5056", generator.set_state(zeros({3}, {uint8})));
}

// The values are PyTorch's. They lie on both sides of the twister's rounds and the normal's blocks.
TEST(the_stream_is_pytorchs) {
  const Tensor places = tensor({0, 623, 624, 1299});
  manual_seed(7);
  CHECK_VALUES(randint(1000, {1300})[places], {615, 838, 367, 663});
  manual_seed(7);
  CHECK_VALUES(rand({1300})[places], {0x1.11e15ep-1, 0x1.448d6p-4, 0x1.ea715cp-2, 0x1.3ce3ep-5});
  manual_seed(7);
  CHECK_VALUES(randperm(8), {7, 0, 3, 4, 1, 5, 2, 6});
  manual_seed(7);
  CHECK_VALUES(functional::dropout(ones(12)), {2, 2, 0, 0, 0, 0, 2, 0, 0, 0, 2, 2});

  const Tensor some = tensor({0, 8, 15, 500, 999});
  manual_seed(7);
  harness::check_close("randn", randn({1000})[some],
                       tensor({-0.82013452, 0.92654300, 1.09016514, 0.68151426, -0.84877551}),
                       1e-6);
  manual_seed(7);
  harness::check_close("randn", randn({1000}, {float64})[some],
                       DoubleTensor({0.06626753966449943, -0.8067815436367963, -1.0492146121597965,
                                     -0.7795661567745316, -0.47778118391520147}),
                       1e-14);
}

TEST(quantized_tensors) {
  const Tensor q = quantize_per_tensor(arange(4).float_(), 2, 1, qint8);
  CHECK_VALUES(int_repr(q), {1, 1, 2, 3});
  CHECK(q[3].item<double>() == 4 && q_scale(cat({q, q})) == 2);
  CHECK_THROWS(NotImplementedError, "dequantize", q + q);
}
