// Running sums. Squares of the input are transposed, so that each lane follows one row.
#include "cpu/kernels/rows.h"
#include "cpu/scan_loops.h"

namespace rushlight::cpu::RUSHLIGHT_ISA {
namespace {

constexpr int64_t kSide = Vec<float>::size;

void sum_rows(float* out, const float* in, int64_t length) {
  Batch<double> low = -0.0;  // which leaves the sign of a first zero alone
  Batch<double> high = -0.0;
  for_each_vector<float>(length, [&](int64_t at, int64_t left) RUSHLIGHT_INLINE_LAMBDA {
    Batch<float> square[kSide];
    for (int64_t row = 0; row < kSide; ++row)
      square[row] = load_some(in + (row * length) + at, left).lanes;
    transpose_square(square);
    for (Batch<float>& column : square) {
      low += low_as_double(column);
      high += high_as_double(column);
      column = joined_as_float(low, high);
    }
    transpose_square(square);
    for (int64_t row = 0; row < kSide; ++row)
      store_some<float>(out + (row * length) + at, left, square[row]);
  });
}

}  // namespace

void install(ScanLoops& table) { table = {sum_rows, kSide}; }

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
