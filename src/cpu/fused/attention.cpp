// Attention, for a block of queries at a time. Their weights stay in the cache from the first
// product to the second, and backward computes them again rather than storing them.
#include <rushlight/runtime.h>

#include "cpu/fused/attention_problem.h"
#include "cpu/fused/families.h"

namespace rushlight::cpu::attention {
namespace {

constexpr int64_t kQueriesPerBlock = 48;
// Keeps rows of weights from lying a power of two apart, where they would share cache sets.
constexpr int64_t kRowPadding = 16;

// One thread's work on one head at a time.
template <class T, class Stored = T>
class Worker {
 public:
  explicit Worker(const Problem<T, Stored>& problem)
      : p_(problem),
        packed_keys_(packed_size(p_.key_width, p_.keys)),
        packed_values_(
            std::max(packed_size(p_.keys, p_.value_width), packed_size(p_.value_width, p_.keys))),
        wide_(kIsHalf<Stored>
                  ? std::max(p_.keys, kQueriesPerBlock) * std::max(p_.key_width, p_.value_width)
                  : 0),
        scaled_(kQueriesPerBlock, p_.key_width),
        weights_(kQueriesPerBlock, p_.keys + kRowPadding) {}

  void forward(int64_t head, int64_t first_block, int64_t end_block, Matrix<Stored> out) {
    const int64_t width = p_.value_width;
    if (start(head)) {
      values_ =
          loops_.pack(packed_values_.data(),
                      widened(wide_.data(), p_.value[shared_], p_.keys, width), p_.keys, width);
    }
    for (int64_t block = first_block; block < end_block; ++block) {
      weigh(block);
      drop(weights_);
      if constexpr (kIsHalf<Stored>) {
        const Matrix<T> sums{wide_.data(), width, 1};
        loops_.by_panels({sums, weights_, values_, count_, width, seen_});
        convert_rows(out.from(first_, 0), sums, count_, width);
      } else {
        loops_.by_panels({out.from(first_, 0), weights_, values_, count_, width, seen_});
      }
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
    for (int64_t block = 0; block * kQueriesPerBlock < p_.queries; ++block) {
      weigh(block);
      loops_.by_panels({slopes, grad.from(first_, 0), values, count_, seen_, p_.value_width});
      drop(slopes);
      for (int64_t i = 0; i < count_; ++i)
        softmax_.backward[dtype_of<T>](slopes.row(i), slopes.row(i), weights_.row(i), 1, seen_,
                                       false);
      drop(weights_);
      spread(value_grad, weights_, grad.from(first_, 0), p_.value_width);
      spread(key_grad, slopes, scaled_, p_.key_width);
      loops_.by_panels({scaled_, slopes, keys, count_, p_.key_width, seen_});
      p_.scale_rows(query_grad.from(first_, 0), scaled_, count_);
    }
  }

 private:
  // Returns whether the head has other keys than the last one had.
  bool start(int64_t head) {
    head_ = head;
    if (std::exchange(shared_, head / p_.group) == head / p_.group) return false;
    const Matrix<const T> keys = widened(wide_.data(), p_.key[shared_], p_.keys, p_.key_width);
    keys_ = loops_.pack(packed_keys_.data(), keys.transposed(), p_.key_width, p_.keys);
    return true;
  }

  // Moves to a block of queries, and computes their weights.
  void weigh(int64_t block) {
    first_ = block * kQueriesPerBlock;
    count_ = std::min(kQueriesPerBlock, p_.queries - first_);
    seen_ = p_.keys_seen_by(first_ + count_ - 1);
    p_.scale_rows(scaled_,
                  widened(wide_.data(), p_.query[head_].from(first_, 0), count_, p_.key_width),
                  count_);
    loops_.by_panels(
        {weights_, scaled_, keys_, count_, seen_, p_.key_width, p_.bias[head_].from(first_, 0)});
    for (int64_t i = 0; i < count_; ++i) {
      T* row = weights_.row(i);
      const int64_t length = p_.keys_seen_by(first_ + i);
      softmax_.weigh[dtype_of<T>](row, length);
      std::fill(row + length, row + seen_, 0);
    }
  }

  void drop(Matrix<T> weights) const {
    const Matrix<const uint8_t> kept = p_.kept[head_].from(first_, 0);
    for (int64_t i = 0; kept.data != nullptr && i < count_; ++i)
      p_.drop(weights.row(i), kept.row(i), seen_);
  }

  const ProductLoops<T>& loops_ = product_loops<T>();
  const SoftmaxLoops& softmax_ = softmax_loops();
  const Problem<T, Stored>& p_;
  Scratch<T> packed_keys_;
  Scratch<T> packed_values_;
  Scratch<T> wide_;  // for half types, which are widened a head at a time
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

template <class T, class Stored>
void forward_as(const Tensor& out, const Attention& given) {
  const Problem<T, Stored> problem(given);
  const Heads<Stored> results(out);
  const int64_t blocks = ceil_div(problem.queries, kQueriesPerBlock);
  // Each part of a head packs the keys and values anew, so heads are cut only when they are few.
  const int64_t parts = std::min(ceil_div(4 * get_num_threads(), problem.heads), blocks);
  const KernelScope scope(problem.work());
  parallel_for(problem.heads * parts, problem.work(), [&](int64_t begin, int64_t end) {
    Worker<T, Stored> worker(problem);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task % parts;
      worker.forward(task / parts, blocks * part / parts, blocks * (part + 1) / parts,
                     results[task / parts]);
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
    if (try_few_queries(out, attention)) return;
    visit_types(out.dtype(), [&]<class T, class Stored> { forward_as<T, Stored>(out, attention); });
  }
  void backward(TensorList input_grads, const Tensor& grad,
                const Attention& attention) const override {
    (grad.dtype() == float32 ? backward_as<float> : backward_as<double>)(input_grads, grad,
                                                                         attention);
  }
};

}  // namespace
}  // namespace rushlight::cpu::attention

const rushlight::AttentionKernels& rushlight::cpu::attention_kernels() {
  static const attention::CpuAttention kernels;
  return kernels;
}
