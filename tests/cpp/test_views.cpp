// Views, subscripts, and joining.
#include "harness.h"

using namespace rushlight;

TEST(views_share_memory_and_copies_do_not) {
  const Tensor x = arange(6);
  const Tensor columns = x.view({2, -1}).T();
  const Tensor copy = columns.contiguous();
  columns[0].fill_(9);
  CHECK_VALUES(x, {9, 1, 2, 9, 4, 5});
  CHECK_VALUES(copy, {{0, 3}, {1, 4}, {2, 5}});
  CHECK(columns.stride() == IntList{1, 3} && !columns.is_contiguous());
  CHECK(columns.storage().data_ptr() == x.data_ptr());
  CHECK_THROWS(Error, "reshape", columns.view({6}));
}

TEST(shapes) {
  const Tensor x = zeros({2, 1, 3});
  CHECK(x.squeeze().shape() == Size{2, 3});
  CHECK(x.squeeze(0).shape() == x.shape());
  CHECK(x.unsqueeze(-1).shape() == Size{2, 1, 3, 1});
  CHECK(x.permute({2, 0, 1}).shape() == Size{3, 2, 1});
  CHECK(x.expand({-1, 4, -1}).stride(1) == 0);
  CHECK(x.flatten(1).shape() == Size{2, 3});
  CHECK(x.reshape(std::vector<int64_t>{3, 2}).shape() == Size{3, 2});
  CHECK_VALUES(arange(4).as_strided({2, 2}, {1, 1}, 1), {{1, 2}, {2, 3}});
}

TEST(reading_by_subscript) {
  const Tensor x = arange(6).view({2, 3});
  CHECK_VALUES(x[-1][0], 3);
  CHECK_VALUES(x.index({0, Slice{1}}), {1, 2});
  CHECK_VALUES(x.index({Ellipsis, Slice{.step = -2}}), {{2, 0}, {5, 3}});
  CHECK_VALUES(x.index({Slice{}, None, 1}), {{1}, {4}});
  CHECK_VALUES(x.index({tensor({1, 0}), tensor({0, 2})}), {3, 2});
  CHECK_VALUES(x[x > 3], {4, 5});
  CHECK_VALUES((x[{1, Slice{None, -1}, None}]), {{3}, {4}});
  CHECK_VALUES(x.slice(-1, 1), {{1, 2}, {4, 5}});
  CHECK_THROWS(IndexError, "slice", x.slice(2, 0));
  CHECK_THROWS(IndexError, "out of bounds", x[2]);
  CHECK_THROWS(ValueError, "step", x[Slice{.step = 0}]);
}

TEST(writing_by_subscript) {
  const Tensor x = zeros({2, 2});
  x.index_put_({Slice{}, 0}, tensor({1, 2}));
  x.index_put_({x == 0}, 7);
  x[1] += 10;
  CHECK_VALUES(x, {{1, 7}, {12, 17}});
  CHECK_THROWS(IndexError, "out of bounds", x.index_put_({tensor({0, 2})}, 0));
  CHECK_VALUES(x[0], {1, 7});
}

TEST(assigning_to_a_subscript_writes_as_in_python) {
  const Tensor x = zeros({2, 2});
  x[0] = 5;
  x[{1, 0}] = x[{0, 0}];
  x[x == 0] += 2;
  x[{tensor({0}), 1}] *= 3;
  CHECK_VALUES(x, {{5, 15}, {5, 2}});

  auto kept = x[x > 4];
  kept += 1;
  kept = x[1];
  kept = ones(2);
  CHECK_VALUES(x, {{5, 15}, {5, 2}});

  const Tensor w = ones(2, {.requires_grad = true});
  const Tensor y = w * 1;
  y[tensor({true, false})] *= 3;
  y.sum().backward();
  CHECK_VALUES(w.grad(), {3, 1});
}

TEST(a_shape_counts_from_its_end) {
  CHECK(zeros({2, 3}).shape()[-1] == 3);
  static_assert(!std::constructible_from<DimList, bool>);
}

TEST(iterating_gives_rows) {
  std::vector<Tensor> rows;
  for (const Tensor& row : arange(4).view({2, 2})) rows.push_back(row * 2);
  CHECK_VALUES(stack(rows, 1), {{0, 4}, {2, 6}});
}

TEST(splitting_and_joining) {
  const Tensor x = arange(5);
  const std::vector<Tensor> pieces = x.split({1, 4});
  CHECK_VALUES(cat({pieces[1], pieces[0]}), {1, 2, 3, 4, 0});
  CHECK(x.split(2).size() == 3);
  CHECK(cat(x.chunk(2)).equal(x));
  CHECK_VALUES(pieces[0].repeat({2, 1}), {{0}, {0}});
}

TEST(sharing_memory_is_exact) {
  const Tensor x = zeros({4, 6});
  CHECK(shares_memory(x[1], x.t()[2]));
  CHECK(!shares_memory(x.t()[1], x.t()[2]));
  CHECK(!shares_memory(x, x.clone()));
}
