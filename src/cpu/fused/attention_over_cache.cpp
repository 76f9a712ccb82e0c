// Attention for a few queries, as when a language model makes a token; see Note [Few rows].
// The heads that share a key read it together. A long cache is cut into chunks, by its size alone,
// which are weighed apart and then blended.
#include <cmath>

#include "cpu/fused/attention_problem.h"
#include "cpu/product_blocks.h"

namespace rushlight::cpu::attention {
namespace {

constexpr int64_t kMostKeysPerChunk = 512;

template <class T, class Stored>
class OverCache {
 public:
  OverCache(const Tensor& out, const Attention& given)
      : p_(given),
        out_(out),
        rows_(p_.group * p_.queries),
        keys_(p_.keys_seen_by(p_.queries - 1)),
        chunks_(ceil_div(keys_, kMostKeysPerChunk)),
        tasks_(p_.heads / p_.group * chunks_),
        sums_(tasks_ * rows_, p_.value_width),
        totals_(tasks_ * rows_) {}

  void run() const {
    const int64_t work = p_.heads * keys_ * (p_.key_width + p_.value_width) * p_.queries / 2;
    const KernelScope scope(work);
    parallel_for(tasks_, work, [&](int64_t begin, int64_t end) {
      const Sheet<T> scaled(rows_, p_.key_width);
      const Sheet<T> weights(rows_, ceil_div(keys_, chunks_));
      for (int64_t task = begin; task < end; ++task) attend(task, scaled, weights);
    });
    const int64_t rows = p_.heads * p_.queries;
    parallel_for(rows, rows * chunks_ * p_.value_width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) blend(row);
    });
  }

 private:
  void attend(int64_t task, Matrix<T> scaled, Matrix<T> weights) const {
    const ThinLoops<T, Stored>& loops = thin_loops<T, Stored>();
    const int64_t shared = task / chunks_;
    const int64_t first = keys_ * (task % chunks_) / chunks_;
    const int64_t count = (keys_ * ((task % chunks_) + 1) / chunks_) - first;
    for (int64_t i = 0; i < p_.group; ++i) {
      const Matrix<T> own = scaled.from(i * p_.queries, 0);
      const Matrix<const Stored> queries = p_.query[(shared * p_.group) + i];
      p_.scale_rows(own, widened(own.data, queries, p_.queries, p_.key_width), p_.queries);
    }
    loops.dot_columns(
        {weights, scaled, p_.key[shared].from(first, 0).transposed(), rows_, count, p_.key_width});
    for (int64_t i = 0; i < rows_; ++i) {
      const int64_t head = (shared * p_.group) + (i / p_.queries);
      const int64_t query = i % p_.queries;
      const int64_t length = std::clamp<int64_t>(p_.keys_seen_by(query) - first, 0, count);
      T* row = weights.row(i);
      if (const T* bias = p_.bias[head].from(query, first).data)
        std::transform(row, row + length, bias, row, std::plus<>());
      totals_.data()[(task * rows_) + i] = softmax_loops().weigh[dtype_of<T>](row, length);
      std::fill(row + length, row + count, 0);
      if (const uint8_t* kept = p_.kept[head].from(query, first).data) p_.drop(row, kept, length);
    }
    loops.combine_rows({sums_.from(task * rows_, 0), weights, p_.value[shared].from(first, 0),
                        rows_, p_.value_width, count},
                       workspace());
  }

  void blend(int64_t index) const {
    const int64_t first = (index / rows_ * chunks_ * rows_) + (index % rows_);
    T* result = sums_.row(first);
    Exponentials all = totals_.data()[first];
    for (int64_t chunk = 1; chunk < chunks_; ++chunk) {
      const Exponentials next = totals_.data()[first + (chunk * rows_)];
      if (next.total == 0) continue;
      const double peak = std::max(all.peak, next.peak);
      const double old_part = all.total * std::exp(all.peak - peak);
      const double new_part = next.total * std::exp(next.peak - peak);
      all = {peak, old_part + new_part};
      std::transform(result, result + p_.value_width, sums_.row(first + (chunk * rows_)), result,
                     [old_share = old_part / all.total, new_share = new_part / all.total](
                         T x, T y) { return static_cast<T>((x * old_share) + (y * new_share)); });
    }
    convert_rows(out_[index / p_.queries].from(index % p_.queries, 0), sums_.from(first, 0), 1,
                 p_.value_width);
  }

  Problem<T, Stored> p_;
  Heads<Stored> out_;
  int64_t rows_;  // the queries of all heads that share a key
  int64_t keys_;
  int64_t chunks_;
  int64_t tasks_;
  Sheet<T> sums_;  // for each row of each task, as are the totals
  Scratch<Exponentials> totals_;
};

}  // namespace

bool try_few_queries(const Tensor& out, const Attention& given) {
  if (given.group * given.query.size(2) > kCombineHeight || out.size(3) > kCombineWidth)
    return false;
  visit_types(out.dtype(), [&]<class T, class Stored> { OverCache<T, Stored>(out, given).run(); });
  return true;
}

}  // namespace rushlight::cpu::attention
