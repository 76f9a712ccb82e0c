// The inner loops of norms, pooling and recurrent cells. core/fused/ says what each computes.
#pragma once

#include "core/fused/norms.h"
#include "core/fused/recurrent.h"
#include "cpu/kernels.h"

namespace rushlight::cpu {

/// Whatever is undefined in a kernel's operands is null here.
struct RowJob {
  RowNorm norm;
  void* out;
  const void* input;
  const void* grad;
  const void* weight;
  const void* bias;
};

struct SetJob {
  Sets sets;
  void* out;
  const void* input;
  const void* grad;
  const void* coefficients;
};

/// The elements of one window along one axis, and that axis's factor of an average's divisor.
struct WindowSpan {
  int64_t offset;
  int64_t count;
  int64_t divisor;
};

struct WindowAxis {
  const WindowSpan* spans;
  int64_t count;
  int64_t step;  // between the elements of a window
};

struct PoolJob {
  WindowAxis axes[3];
  int64_t inputs;   // in a plane
  int64_t outputs;  // likewise
  void* to;
  const void* from;
  int64_t* indices;
  int64_t channels;
};

/// Planes are pooled side by side, one in each lane of a vector, so that windows of any shape are
/// vectorised. This many fill whole vectors on every instruction set.
inline constexpr int64_t kPlanesAbreast = 16;
inline constexpr int64_t kWidestVectorBytes = 64;

/// A Sweep, with the matrices that have a row per step moved to one step.
struct CellJob {
  int64_t hidden;
  void* gates;
  void* previous;
  void* extra;
  void* state;
  void* carry;
  const void* product;
  const void* biases;
  void* sequence;
  void* gate_grads;
  void* product_grads;
};

/// Each loop does the rows, sets or planes in [begin, end).
struct LayerLoops {
  template <class Job, class... More>
  using Over = ByDType<void (*)(const Job& job, int64_t begin, int64_t end, More...)>;

  Over<RowJob> normalise_rows;
  /// Also overwrites two rows, unless they are null, with the gradients of the weight and bias.
  Over<RowJob, void*> rows_backward;
  /// The gradient's sums if there is one, and otherwise the moments.
  Over<SetJob> sum_sets;
  /// Over the runs of `inner` elements; or, if that is 1, over `outer`.
  Over<SetJob> combine;

  // These take room for `inputs + 2 * outputs` vectors. Given null, they do a plane at a time.
  // With the channels last they take none, and go over the output's rows in all images; backward,
  // over images.
  Over<PoolJob, void*> max_pool;
  Over<PoolJob, void*> average_pool;
  Over<PoolJob, void*> average_pool_backward;

  Over<CellJob> cell_forward[4];   // by Cell
  Over<CellJob> cell_backward[4];  // likewise
};

RUSHLIGHT_LOOP_TABLE(LayerLoops, layer_loops)

}  // namespace rushlight::cpu
