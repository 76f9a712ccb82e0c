// Making tensors, reading them back, and printing them.
#include <array>
#include <sstream>

#include "harness.h"

using namespace rushlight;

TEST(nested_braces_give_shape_and_dtype) {
  const Tensor matrix = tensor({{1, 2, 3}, {4, 5, 6}});
  CHECK(matrix.shape() == Size{2, 3});
  CHECK(matrix.dtype() == int64 && matrix.device() == kCpu);
  CHECK(matrix.dim() == 2 && matrix.numel() == 6 && matrix.size(-1) == 3);
  CHECK(matrix.tolist<int>() == std::vector{1, 2, 3, 4, 5, 6});
  CHECK(tensor(2.5).dim() == 0);
  CHECK(tensor({2.5}).shape() == Size{1});
  CHECK(tensor({{1}, {2}}).shape() == Size{2, 1});
  CHECK(tensor({{1, 2}}).shape() == Size{1, 2});
  CHECK(tensor({1, 2.5}).dtype() == float32);
  CHECK(tensor({true, false}).dtype() == bool_);
  CHECK(tensor(std::complex(1.0, 2.0)).dtype() == complex64);
  CHECK_THROWS(ValueError, "tensor", tensor({{1, 2}, {3}}));
}

TEST(containers_are_copied_with_their_dtype) {
  std::vector<double> values{0.1, 0.2};
  const Tensor copy = tensor(values);
  values[0] = 9;
  CHECK_VALUES(copy, {0.1, 0.2});
  CHECK(tensor(std::array<int16_t, 2>{1, 2}).dtype() == int16);
  CHECK(tensor(std::vector<float>{}).shape() == Size{0});
}

TEST(item_refuses_an_integer_that_does_not_fit) {
  CHECK(tensor(-2.5).item<int>() == -2);
  CHECK_THROWS(Error, "overflow", tensor(int64_t{1} << 40).item<int>());
  CHECK_THROWS(Error, "overflow", tensor(NAN).item<int64_t>());
}

TEST(from_blob_refuses_a_null_pointer) {
  CHECK_THROWS(Error, "null", from_blob(static_cast<float*>(nullptr), {2}));
}

TEST(from_blob_takes_the_dtype_from_the_pointer) {
  std::vector<int32_t> memory{1, 2, 3, 4};
  from_blob(memory.data(), {2, 2})[1] *= 10;
  CHECK(memory[2] == 30);
  const Tensor constant = from_blob(std::as_const(memory).data(), 4);
  CHECK(constant.dtype() == int32 && constant.data_ptr<const int32_t>() == memory.data());
  CHECK_THROWS(Error, "read-only", constant.zero_());

  const Blob kept{memory.data(), int32, {2}, {2}};
  CHECK_VALUES(from_blob(kept), {1, 30});
}

TEST(from_blob_shares_memory_until_the_last_view_is_gone) {
  std::array<float, 4> memory{1, 2, 3, 4};
  int releases = 0;
  Tensor row = from_blob({
      .data = memory.data(),
      .dtype = float32,
      .shape = {2, 2},
      .on_release = [&] { ++releases; },
  })[1];
  row.mul_(10);
  CHECK(memory[3] == 40 && releases == 0);
  row = Tensor();
  CHECK(releases == 1);

  const Tensor flipped = from_blob({
      .data = &memory[3],
      .dtype = float32,
      .shape = {2},
      .strides = {-3},
      .read_only = true,
  });
  CHECK_VALUES(flipped, {40, 1});
  CHECK_THROWS(Error, "read-only", flipped.zero_());
}

TEST(fills_and_ranges) {
  CHECK_VALUES(zeros({1, 2}), {{0, 0}});
  CHECK_VALUES(ones(2, {.dtype = int8}), {1, 1});
  CHECK_VALUES(full({}, 7), 7);
  CHECK_VALUES(full_like(empty({2}), 0.5), {0.5, 0.5});
  CHECK_VALUES(arange(3), {0, 1, 2});
  CHECK_VALUES(arange(5, 0, -2), {5, 3, 1});
  CHECK_VALUES(linspace(0, 1, 3), {0, 0.5, 1});
  CHECK_VALUES(eye(2), {{1, 0}, {0, 1}});
  CHECK(zeros(0).shape() == Size{0} && zeros({0}).shape() == Size{0});
  CHECK(arange(3, {.dtype = float64}).dtype() == float64);
  CHECK_THROWS(Error, "-1", zeros({2, -1}));
  CHECK_THROWS(OutOfMemoryError, "allocate", empty({INT64_MAX / 16}));
}

TEST(casts) {
  const Tensor x = FloatTensor({1.5, -2.5});
  CHECK_VALUES(x.int_(), {1, -2});
  CHECK(x.float_().is_same(x));
  CHECK(x.type(DoubleTensor).type() == "torch.DoubleTensor");
  CHECK(x.half().element_size() == 2 && x.bfloat16()[1].item<double>() == -2.5);
  CHECK(x.data_ptr<float>()[1] == -2.5F);
  CHECK_THROWS(Error, "float64", x.data_ptr<double>());
}

TEST(the_seeded_stream_is_pytorchs) {
  manual_seed(0);
  CHECK(allclose(rand({2}), tensor({0.4962566, 0.7682218})));
  manual_seed(0);
  CHECK(allclose(randn({2}), tensor({1.5409961, -0.2934289})));
  manual_seed(0);
  CHECK_VALUES(randint(10, {3}), {4, 9, 3});
  manual_seed(0);
  CHECK_VALUES(randperm(8), {4, 0, 7, 3, 2, 5, 1, 6});
  CHECK(initial_seed() == 0);
}

TEST(printing) {
  const Tensor x = tensor({0.5, -1}, {.dtype = float64});
  std::ostringstream text;
  text << x << ' ' << x.shape() << ' ' << x.dtype() << ' ' << Tensor();
  CHECK(text.str() == "tensor([ 0.5000, -1.0000], dtype=torch.float64) [2] torch.float64 None");
}

TEST(an_undefined_tensor_throws_when_used) {
  const Tensor none;
  CHECK(!none.defined());
  CHECK_THROWS(Error, "undefined", none.numel());
  CHECK_THROWS(Error, "undefined", ones(1) + none);
  CHECK_THROWS(Error, "undefined", cat({ones(1), none}));
}
