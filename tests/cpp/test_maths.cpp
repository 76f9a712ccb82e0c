// Element-wise ops, reductions and products, as C++ spells them.
#include "harness.h"

using namespace rushlight;

template <class Argument>
constexpr bool kHasMax = requires(Tensor x, Argument argument) { max(x, argument); };

TEST(operators_broadcast_and_take_numbers_on_either_side) {
  const Tensor x = tensor({1, 2, 4});
  CHECK_VALUES(x + tensor({{10}, {20}}), {{11, 12, 14}, {21, 22, 24}});
  CHECK_VALUES(1 - (-x * 2), {3, 5, 9});
  CHECK_VALUES(2 / x, {2, 1, 0.5});
  CHECK_VALUES(-x % 3, {2, 1, 2});
  CHECK_VALUES((x > 1) & ~(x == 4), {false, true, false});
  CHECK((x * 2).dtype() == int64 && (x * 2.0).dtype() == float32);
  CHECK_THROWS(Error, "[2]", x + ones(2));
}

TEST(functions_and_methods) {
  const Tensor x = tensor({-4.0, 0.0, 9.0});
  CHECK_VALUES(sqrt(abs(x)), {2, 0, 3});
  CHECK_VALUES(x.relu().square(), {0, 0, 81});
  CHECK_VALUES(pow(2, x), {0.0625, 1, 512});
  CHECK_VALUES(x.add(x, 2), {-12, 0, 27});
  CHECK_VALUES(x.div(5, Rounding::Floor), {-1, 0, 1});
  CHECK_VALUES(x.clamp(-1, 2), {-1, 0, 2});
  CHECK_VALUES(x.clamp(0), {0, 0, 9});
  CHECK_VALUES(x.clamp({}, 0), {-4, 0, 0});
  CHECK_VALUES(where(x < 0, 1, x), {1, 0, 9});
  CHECK(allclose(log(exp(x)), x));
}

TEST(in_place_and_out) {
  const Tensor x = ones(2);
  const Tensor view = x.view({2});
  x += 2;
  CHECK(x.mul_(2).is_same(x));
  CHECK_VALUES(view, {6, 6});

  const Tensor out = empty(0);
  CHECK(neg(x, Into::out(out)).is_same(out));
  CHECK_VALUES(out, {-6, -6});
  CHECK_THROWS(Error, "int64", x.long_() *= 0.5);
}

TEST(reductions) {
  const Tensor x = tensor({{1, 5, 3}, {4, 2, 6}});
  CHECK_VALUES(x.sum(), 21);
  CHECK_VALUES(x.sum(0), {5, 7, 9});
  CHECK_VALUES(sum(x, {0, 1}, true), {{21}});
  CHECK_VALUES(x.mean(-1, false, float64), {3, 4});
  CHECK_VALUES(x.argmax(), 5);
  CHECK_VALUES(x.argmin(0), {0, 1, 0});
  CHECK_VALUES(any(x > 5, 1), {false, true});
  CHECK(all(x > 0).item<bool>() && min(x).item<int>() == 1);
  const auto [values, indices] = max(x, 1);
  CHECK_VALUES(values, {5, 6});
  CHECK_VALUES(indices, {1, 2});
  CHECK_THROWS(IndexError, "Dimension out of range", x.sum(2));
}

TEST(products) {
  const Tensor x = FloatTensor({{1, 2}, {3, 4}});
  CHECK_VALUES(mm(x, x.t()), {{5, 11}, {11, 25}});
  CHECK_VALUES(matmul(stack({x, -x}), x[0]), {{5, 11}, {-5, -11}});
  CHECK_VALUES(x[0].dot(x[1]), 11);
  CHECK_THROWS(Error, "cannot be multiplied", x.matmul(ones({3, 2})));
}

TEST(results_do_not_depend_on_the_thread_count) {
  const int64_t previous = get_num_threads();
  const Tensor x = randn({300, 300});
  set_num_threads(1);
  const Tensor alone = matmul(x, x.tanh()).sum();
  set_num_threads(3);
  CHECK(equal(matmul(x, x.tanh()).sum(), alone));
  set_num_threads(previous);
}

TEST(spellings_that_would_mislead_do_not_compile) {
  static_assert(!std::is_assignable_v<Tensor, Tensor>, "x[0] = y would change nothing");
  static_assert(!kHasMax<double>, "max(x, 0.5) would reduce dimension 0");
  CHECK_VALUES(max(tensor({1, 5}), tensor({3, 3})), {3, 5});
}

TEST(the_shape_of_a_temporary_outlives_it) {
  const auto shape = ones({2, 3}).t().shape();
  const Tensor other = zeros({7, 7}).t();
  CHECK(shape == Size{3, 2});
  CHECK(static_cast<bool>(other.sum() == 0));
}

TEST(methods_forward_their_arguments) {
  const Tensor x = FloatTensor({{3, 1}, {4, 8}});
  CHECK_VALUES(x.std(1, 0), {1, 2});
  CHECK_VALUES(x.norm(1, 0), {7, 9});
  CHECK_VALUES(x.argsort(1, true), {{0, 1}, {1, 0}});
  CHECK_VALUES(x.gather(1, tensor({{1}, {0}})), {{1}, {4}});
  CHECK_VALUES(x.masked_fill(x > 3, 0).flip(1), {{1, 3}, {0, 0}});
  CHECK_VALUES(x.clone().addcmul_(x, x, -1).narrow(0, 1, 1), {{-12, -56}});
  CHECK(x.masked_fill_(x > 3, 0).is_same(x) && x.sum().item<int>() == 4);
  CHECK(zeros(2, x.double_().options()).uniform_(5, 6).min().item<double>() >= 5);
  CHECK(x.sizes().vec() == std::vector<int64_t>{2, 2});
}

TEST(errors_name_what_the_caller_wrote) {
  CHECK_THROWS(Error, "sum: only tensors with up to 64", zeros(std::vector<int64_t>(65, 1)).sum());
  CHECK_THROWS(Error, "subscript 'j'", einsum("ij,jK", {ones({2, 3}), ones({4, 2})}));
  CHECK_THROWS(Error, "subscript 'K'", einsum("KK", {ones({2, 3})}));
  CHECK_THROWS(Error, "within '...'", einsum("...i,...i", {ones({2, 3}), ones({4, 3})}));
}
