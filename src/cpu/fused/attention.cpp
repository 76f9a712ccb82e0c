// Attention, for a block of queries at a time. Their weights stay in the cache from the first
// product to the second, and backward computes them again rather than storing them.
#include "core/fused/attention.h"

#include <rushlight/runtime.h>

#include <algorithm>
#include <limits>

#include "cpu/cpu_backend.h"
#include "cpu/fused/families.h"
#include "cpu/fused/softmax_loops.h"
#include "cpu/product_loops.h"
#include "cpu/scratch.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kQueriesPerBlock = 48;
// Keeps rows of weights from lying a power of two apart, where they would share cache sets.
constexpr int64_t kRowPadding = 16;

// A tensor as one matrix for each head of each sequence.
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

// Everything that the loops need, read from the tensors before the host may touch them.
template <class T>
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
        dtype(given.query.dtype()),
        gain(static_cast<T>(given.gain)),
        scale(static_cast<T>(given.scale)),
        is_causal(given.is_causal) {}

  [[nodiscard]] int64_t blocks() const { return ceil_div(queries, kQueriesPerBlock); }
  [[nodiscard]] int64_t work() const {
    return heads * keys * (queries + 8) * (((key_width + value_width) / 8) + 8);
  }

  Heads<const T> query, key, value, bias;
  Heads<const uint8_t> kept;
  int64_t heads, group, queries, keys, key_width, value_width;
  DType dtype;
  T gain, scale;
  bool is_causal;
};

// A matrix in working memory.
template <class T>
struct Sheet : Matrix<T> {
  Sheet(int64_t rows, int64_t stride) : room(rows * stride) {
    static_cast<Matrix<T>&>(*this) = {room.data(), stride, 1};
  }
  Scratch<T> room;
};

// One thread's work on one head at a time.
template <class T>
class Worker {
 public:
  explicit Worker(const Problem<T>& problem)
      : p_(problem),
        packed_keys_(packed_size(p_.key_width, p_.keys)),
        packed_values_(
            std::max(packed_size(p_.keys, p_.value_width), packed_size(p_.value_width, p_.keys))),
        scaled_(kQueriesPerBlock, p_.key_width),
        weights_(kQueriesPerBlock, p_.keys + kRowPadding) {}

  void forward(int64_t head, int64_t first_block, int64_t end_block, Matrix<T> out) {
    if (start(head))
      values_ = loops_.pack(packed_values_.data(), p_.value[shared_], p_.keys, p_.value_width);
    for (int64_t block = first_block; block < end_block; ++block) {
      weigh(block);
      drop(weights_);
      loops_.by_panels({out.from(first_, 0), weights_, values_, count_, p_.value_width, seen_});
    }
  }

  // The heads of a group must come in order.
  void backward(int64_t head, Matrix<const T> grad, Matrix<T> query_grad, Matrix<T> key_grad,
                Matrix<T> value_grad) {
    start(head);
    const Scratch<T> packed_plain_keys(packed_size(p_.keys, p_.key_width));
    const Scratch<T> packed_block(
        packed_size(kQueriesPerBlock, std::max(p_.key_width, p_.value_width)));
    const Sheet<T> slopes(kQueriesPerBlock, weights_.row_stride);
    const Panels<T> keys =
        loops_.pack(packed_plain_keys.data(), p_.key[shared_], p_.keys, p_.key_width);
    const Panels<T> values =
        loops_.pack(packed_values_.data(), p_.value[shared_].transposed(), p_.value_width, p_.keys);
    // Adds `factors` transposed times a block's rows to the gradient of the keys that it sees.
    const auto spread = [&](Matrix<T> total, Matrix<T> factors, Matrix<const T> rows,
                            int64_t width) {
      loops_.by_panels({total, factors.transposed(),
                        loops_.pack(packed_block.data(), rows, count_, width), seen_, width, count_,
                        total});
    };
    for (int64_t row = 0; head % p_.group == 0 && row < p_.keys; ++row) {
      std::fill_n(key_grad.row(row), p_.key_width, 0);
      std::fill_n(value_grad.row(row), p_.value_width, 0);
    }
    for (int64_t block = 0; block < p_.blocks(); ++block) {
      weigh(block);
      loops_.by_panels({slopes, grad.from(first_, 0), values, count_, seen_, p_.value_width});
      drop(slopes);
      for (int64_t i = 0; i < count_; ++i)
        softmax_.backward[p_.dtype](slopes.row(i), slopes.row(i), weights_.row(i), 1, seen_, false);
      drop(weights_);
      spread(value_grad, weights_, grad.from(first_, 0), p_.value_width);
      spread(key_grad, slopes, scaled_, p_.key_width);
      loops_.by_panels({scaled_, slopes, keys, count_, p_.key_width, seen_});
      scale(query_grad.from(first_, 0), scaled_);
    }
  }

 private:
  // Returns whether the head has other keys than the last one had.
  bool start(int64_t head) {
    head_ = head;
    if (std::exchange(shared_, head / p_.group) == head / p_.group) return false;
    keys_ = loops_.pack(packed_keys_.data(), p_.key[shared_].transposed(), p_.key_width, p_.keys);
    return true;
  }

  [[nodiscard]] int64_t keys_seen_by(int64_t query) const {
    return p_.is_causal ? std::min(query + 1, p_.keys) : p_.keys;
  }

  void scale(Matrix<T> to, Matrix<const T> from) const {
    for (int64_t i = 0; i < count_; ++i)
      std::transform(from.row(i), from.row(i) + p_.key_width, to.row(i),
                     [factor = p_.scale](T x) { return x * factor; });
  }

  // Moves to a block of queries, and computes their weights.
  void weigh(int64_t block) {
    first_ = block * kQueriesPerBlock;
    count_ = std::min(kQueriesPerBlock, p_.queries - first_);
    seen_ = keys_seen_by(first_ + count_ - 1);
    scale(scaled_, p_.query[head_].from(first_, 0));
    loops_.by_panels(
        {weights_, scaled_, keys_, count_, seen_, p_.key_width, p_.bias[head_].from(first_, 0)});
    for (int64_t i = 0; i < count_; ++i) {
      T* row = weights_.row(i);
      int64_t length = keys_seen_by(first_ + i);
      if (std::all_of(row, row + length,
                      [](T x) { return x == -std::numeric_limits<T>::infinity(); }))
        length = 0;
      if (length > 0) softmax_.forward[p_.dtype](row, row, 1, length, false);
      std::fill(row + length, row + seen_, 0);
    }
  }

  void drop(Matrix<T> weights) const {
    const Matrix<const uint8_t> kept = p_.kept[head_].from(first_, 0);
    for (int64_t i = 0; kept.data != nullptr && i < count_; ++i)
      std::transform(weights.row(i), weights.row(i) + seen_, kept.row(i), weights.row(i),
                     [gain = p_.gain](T x, uint8_t keep) { return x * (gain * keep); });
  }

  const ProductLoops<T>& loops_ = product_loops<T>();
  const SoftmaxLoops& softmax_ = softmax_loops();
  const Problem<T>& p_;
  Scratch<T> packed_keys_;
  Scratch<T> packed_values_;
  Sheet<T> scaled_;  // the block's queries
  Sheet<T> weights_;

  int64_t head_ = 0;
  int64_t shared_ = -1;  // the head of the keys and values
  Panels<T> keys_{};     // transposed
  Panels<T> values_{};
  int64_t first_ = 0;
  int64_t count_ = 0;
  int64_t seen_ = 0;  // the keys that any query of the block may look at
};

template <class T>
void forward_as(const Tensor& out, const Attention& given) {
  const Problem<T> problem(given);
  const Heads<T> results(out);
  // Each part of a head packs the keys and values anew, so heads are cut only when they are few.
  const int64_t parts = std::min(ceil_div(4 * get_num_threads(), problem.heads), problem.blocks());
  const KernelScope scope(problem.work());
  parallel_for(problem.heads * parts, problem.work(), [&](int64_t begin, int64_t end) {
    Worker<T> worker(problem);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task % parts;
      worker.forward(task / parts, problem.blocks() * part / parts,
                     problem.blocks() * (part + 1) / parts, results[task / parts]);
    }
  });
}

template <class T>
void backward_as(TensorList input_grads, const Tensor& grad, const Attention& given) {
  const Problem<T> problem(given);
  const Heads<const T> grads(grad);
  const std::array results{Heads<T>(input_grads[0]), Heads<T>(input_grads[1]),
                           Heads<T>(input_grads[2])};
  const KernelScope scope(problem.work());
  const int64_t group = problem.group;
  parallel_for(problem.heads / group, 2 * problem.work(), [&](int64_t begin, int64_t end) {
    Worker<T> worker(problem);
    for (int64_t head = begin * group; head < end * group; ++head) {
      worker.backward(head, grads[head], results[0][head], results[1][head / group],
                      results[2][head / group]);
    }
  });
}

class CpuAttention final : public AttentionKernels {
 public:
  void forward(const Tensor& out, const Attention& attention) const override {
    (out.dtype() == float32 ? forward_as<float> : forward_as<double>)(out, attention);
  }
  void backward(TensorList input_grads, const Tensor& grad,
                const Attention& attention) const override {
    (grad.dtype() == float32 ? backward_as<float> : backward_as<double>)(input_grads, grad,
                                                                         attention);
  }
};

}  // namespace

const AttentionKernels& attention_kernels() {
  static const CpuAttention kernels;
  return kernels;
}

}  // namespace rushlight::cpu
