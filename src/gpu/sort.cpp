// Sorting and searching. A sort merges runs of doubling length: each thread finds its element's
// place by a binary search in the neighbouring run.
#include "gpu/gpu_backend.h"

namespace rushlight::gpu {
namespace {

RUSHLIGHT_SHARED_STRUCT(SortArguments, i64 starts[3]; i64 count; i64 length; i64 width; i64 flag;);

constexpr std::string_view kSearch = R"(
FUNCTION bool is_below(T a, T b) { return a < b || (a == a && b != b); }

// How many of a sorted run come before `value`, counting its equals if `ties` is set.
FUNCTION Position rank_in(GLOBAL const Stored1* run, Position length, T value, bool descending, bool ties) {
  Position low = 0, high = length;
  while (low < high) {
    const Position middle = low + (high - low) / 2;
    const T a = descending ? value : loaded(run[middle]), b = descending ? loaded(run[middle]) : value;
    if (ties ? !is_below(b, a) : is_below(a, b)) low = middle + 1; else high = middle;
  }
  return low;
}
)";

// `width` is the length of the sorted runs, and the flag asks for descending order.
std::string write_merge(const Recipe& recipe) {
  return join({SortArguments::source, conversions(recipe), kSearch, R"(
KERNEL void run(GLOBAL char* to, GLOBAL char* from, GLOBAL char* to_order, GLOBAL char* from_order,
                const SortArguments args) {
  if (ITEM >= args.count) return;
  GLOBAL const Stored1* values = (GLOBAL const Stored1*)(from + args.starts[1]);
  const Position length = args.length, width = args.width;
  const Position column = ITEM % length, row = ITEM - column;
  const Position own = column & ~(width - 1), other = own ^ width;
  const Position others = other >= length ? 0 : length - other < width ? length - other : width;
  const Position place = row + (own & other) + (column - own) +
      rank_in(values + row + other, others, loaded(values[ITEM]), args.flag, other < own);
  AT(Stored1, to, place * sizeof(Stored1)) = values[ITEM];
  AT(i64, to_order, (i64)place * 8) = width == 1 ? column : AT(i64, from_order, (i64)ITEM * 8);
}
)"});
}

// `width` is the number of values for each row, and the flag counts equals.
std::string write_search(const Recipe& recipe) {
  return join({SortArguments::source, conversions(recipe), kSearch, R"(
KERNEL void run(GLOBAL char* out, GLOBAL char* sorted, GLOBAL char* values, GLOBAL char* unused,
                const SortArguments args) {
  if (ITEM >= args.count) return;
  GLOBAL const Stored1* rows = (GLOBAL const Stored1*)(sorted + args.starts[1]);
  const T value = loaded(AT(Stored1, values, args.starts[2] + ITEM * sizeof(Stored1)));
  AT(i64, out, args.starts[0] + (i64)ITEM * 8) =
      rank_in(rows + ITEM / (Position)args.width * args.length, args.length, value, false, args.flag);
}
)"});
}

Recipe sized_recipe(Writer write, DType dtype, int64_t count) {
  Recipe recipe = recipe_for(write, dtype);
  recipe.wide = needs_wide(count);
  return recipe;
}

}  // namespace

void GpuBackend::sort(const Tensor& order, const Tensor& input, bool descending) {
  const int64_t count = input.numel();
  const int64_t length = input.shape()[1];
  Tensor values = input;
  Tensor positions = order;  // which the first merge does not read
  for (int64_t width = 1; width == 1 || width < length; width *= 2) {
    Tensor merged = scratch(input.shape(), input.dtype());
    Tensor moved = scratch(input.shape(), int64);
    launch(sized_recipe(write_merge, input.dtype(), count), ceil_div(count, kGroupSize),
           {place_of(merged).buffer, place_of(values).buffer, place_of(moved).buffer,
            place_of(positions).buffer},
           SortArguments{{0, place_of(values).offset}, count, length, width, descending ? 1 : 0});
    values = std::move(merged);
    positions = std::move(moved);
  }
  copy(order, alias(positions, {order.geometry().sizes, positions.geometry().strides}));
}

void GpuBackend::search(const Tensor& counts, const Tensor& sorted, const Tensor& values,
                        bool right) {
  const std::array places{place_of(counts), place_of(sorted), place_of(values)};
  launch(sized_recipe(write_search, sorted.dtype(), std::max(values.numel(), sorted.numel())),
         ceil_div(values.numel(), kGroupSize),
         {places[0].buffer, places[1].buffer, places[2].buffer},
         SortArguments{{places[0].offset, places[1].offset, places[2].offset},
                       values.numel(),
                       sorted.shape()[1],
                       values.shape()[1],
                       right ? 1 : 0});
}

}  // namespace rushlight::gpu
