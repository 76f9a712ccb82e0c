// What the kernels of attention share.
#pragma once

#include <algorithm>

#include "core/fused/attention.h"
#include "cpu/cpu_backend.h"
#include "cpu/fused/softmax_loops.h"
#include "cpu/scratch.h"
#include "cpu/widening.h"

namespace rushlight::cpu::attention {

/// A tensor as one matrix for each head of each sequence.
template <class T>
class Heads {
 public:
  explicit Heads(const Tensor& tensor) {
    if (!tensor.defined()) return;
    const IntList strides = tensor.stride();
    first_ = {reinterpret_cast<T*>(tensor.data_ptr()), strides[2], 1};
    heads_ = tensor.size(1);
    strides_ = {strides[0], strides[1]};
  }

  Matrix<T> operator[](int64_t index) const {
    if (first_.data == nullptr) return first_;
    return {first_.data + (index / heads_ * strides_[0]) + (index % heads_ * strides_[1]),
            first_.row_stride, 1};
  }

 private:
  Matrix<T> first_;
  int64_t heads_ = 1;
  std::array<int64_t, 2> strides_{};
};

/// Everything that the loops need, read from the tensors before the host may touch them. The
/// arithmetic is in T.
template <class T, class Stored = T>
struct Problem {
  explicit Problem(const Attention& given)
      : query(given.query),
        key(given.key),
        value(given.value),
        bias(given.bias),
        kept(given.kept),
        heads(given.query.size(0) * given.query.size(1)),
        group(given.group),
        queries(given.query.size(2)),
        keys(given.key.size(2)),
        key_width(given.key.size(3)),
        value_width(given.value.size(3)),
        gain(static_cast<T>(given.gain)),
        scale(static_cast<T>(given.scale)),
        is_causal(given.is_causal) {}

  [[nodiscard]] int64_t work() const {
    return heads * keys * (queries + 8) * (((key_width + value_width) / 8) + 8);
  }

  [[nodiscard]] int64_t keys_seen_by(int64_t place) const {
    return is_causal ? std::min(place + 1, keys) : keys;
  }
  void scale_rows(Matrix<T> to, Matrix<const T> from, int64_t rows) const {
    for (int64_t i = 0; i < rows; ++i)
      std::transform(from.row(i), from.row(i) + key_width, to.row(i),
                     [factor = scale](T x) { return x * factor; });
  }
  /// Applies dropout to a row, given its part of `kept`.
  void drop(T* weights, const uint8_t* keeps, int64_t length) const {
    std::transform(weights, weights + length, keeps, weights,
                   [factor = gain](T x, uint8_t keep) { return x * (factor * keep); });
  }

  Heads<const Stored> query, key, value;
  Heads<const T> bias;
  Heads<const uint8_t> kept;
  int64_t heads, group, queries, keys, key_width, value_width;
  T gain, scale;
  bool is_causal;
};

/// A matrix in working memory.
template <class T>
struct Sheet : Matrix<T> {
  Sheet(int64_t rows, int64_t stride) : room(rows * stride) {
    static_cast<Matrix<T>&>(*this) = {room.data(), stride, 1};
  }
  Scratch<T> room;
};

/// Calls `body.operator()<T, Stored>()` with the types for a dtype.
template <class Body>
void visit_types(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::Float16: return body.template operator()<float, Half>();
    case DType::BFloat16: return body.template operator()<float, BFloat16>();
    case DType::Float32: return body.template operator()<float, float>();
    default: return body.template operator()<double, double>();
  }
}

/// AttentionKernels::forward, if so few queries share each key that packing it would not pay.
bool try_few_queries(const Tensor& out, const Attention& given);

}  // namespace rushlight::cpu::attention
