// The whole sequence is one node. Products with the input, and the gradients of the weights, are
// taken over all steps at once, which leaves one thin product and one fused kernel per step.
#include "ops/nn/recurrent/sweep.h"

#include <rushlight/matmul.h>
#include <rushlight/shapes.h>

#include "core/fused/linear.h"
#include "core/host.h"
#include "ops/support/recompute.h"

namespace rushlight {
namespace {

constexpr const char* kOp = "a recurrent layer";
using TimeSteps = std::vector<TimeStep>;

Tensor affine_map(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor product = mm(x, weight.t());
  return bias.defined() ? product + bias : product;
}

// The next hidden state, from the two affine maps. It moves an LSTM's `carry` on.
Tensor composed_cell(Cell cell, const Tensor& from_input, const Tensor& from_state,
                     const Tensor& state, Tensor& carry) {
  const auto gate = [&](const Tensor& all, int64_t index) {
    const int64_t hidden = all.size(1) / gate_count(cell);
    return narrow(all, 1, index * hidden, hidden);
  };
  const Tensor total = from_input + from_state;
  if (cell == Cell::Lstm) {
    carry = (sigmoid(gate(total, 1)) * carry) + (sigmoid(gate(total, 0)) * tanh(gate(total, 2)));
    return sigmoid(gate(total, 3)) * tanh(carry);
  }
  if (cell != Cell::Gru) return cell == Cell::Tanh ? tanh(total) : relu(total);
  const Tensor candidate =
      tanh(gate(from_input, 2) + (sigmoid(gate(total, 0)) * gate(from_state, 2)));
  return ((state - candidate) * sigmoid(gate(total, 1))) + candidate;
}

std::vector<Tensor> composed_sweep(Cell cell, TensorList x, const TimeSteps& steps) {
  const Tensor from_input = affine_map(x[kSweepInput], x[kInputWeight], x[kInputBias]);
  Tensor states = x[kHiddenState];
  Tensor carries = x[kCellState];
  std::vector<Tensor> outputs;
  for (const TimeStep& step : steps) {
    poll_interrupt();
    const int64_t resting = states.size(0) - step.count;
    const auto active = [&](const Tensor& all) {
      return resting > 0 && all.defined() ? narrow(all, 0, 0, step.count) : all;
    };
    const auto merged = [&](const Tensor& fresh, const Tensor& all) {
      return resting > 0 && all.defined() ? cat({fresh, narrow(all, 0, step.count, resting)})
                                          : fresh;
    };
    Tensor state = active(states);
    Tensor carry = active(carries);
    state = composed_cell(cell, narrow(from_input, 0, step.first, step.count),
                          affine_map(state, x[kHiddenWeight], x[kHiddenBias]), state, carry);
    if (x[kProjection].defined()) state = mm(state, x[kProjection].t());
    outputs.push_back(state);
    states = merged(state, states);
    carries = merged(carry, carries);
  }
  if (steps.front().first > steps.back().first) std::ranges::reverse(outputs);
  return {cat(outputs), states, carries};
}

// Hands out consecutive matrices from one allocation.
class Arena {
 public:
  explicit Arena(Tensor memory) : memory_(std::move(memory)) {}
  Arena(const Tensor& model, int64_t size)
      : Arena(allocate(kOp, backend_of(model), size, model.dtype())) {}

  Tensor take(int64_t rows, int64_t columns) {
    return alias(memory_,
                 {{rows, columns}, {columns, 1}, std::exchange(used_, used_ + (rows * columns))});
  }

 private:
  Tensor memory_;
  int64_t used_ = 0;
};

Geometry as_stack(const Tensor& matrix) {
  const Geometry& g = matrix.geometry();
  return {{1, g.sizes[0], g.sizes[1]}, {0, g.strides[0], g.strides[1]}, g.offset};
}

// Products of some rows of `left` with `right`, into the first rows of `out`.
class RowProducts {
 public:
  RowProducts(Tensor out, const Tensor& left, const Tensor& right)
      : out_(std::move(out)),
        left_(alias(left)),
        right_(alias(right)),
        a_(as_stack(left)),
        b_(as_stack(right)) {}

  /// Lays `right` out for speed, if so many products will repay that.
  void expect(size_t products) {
    constexpr size_t kFewestToRepayCopy = 4;
    if (products < kFewestToRepayCopy) return;
    packer_ = backend_of(out_).fused().linear;
    right_ = packer_ != nullptr ? packer_->pack(right_) : right_.contiguous();
    if (packer_ == nullptr) b_ = as_stack(right_);
  }

  void operator()(int64_t first, int64_t count) {
    if (count != out_.shape()[0])
      out_ = alias(out_, {{count, b_.sizes[2]}, {b_.sizes[2], 1}, out_.storage_offset()});
    a_.sizes[1] = count;
    a_.offset = left_.storage_offset() + (first * a_.strides[1]);
    if (packer_ != nullptr) {
      packer_->packed_product(out_, left_, a_, right_);
    } else {
      backend_of(out_).matmul(out_, left_, a_, right_, b_);
    }
  }

 private:
  Tensor out_;
  Tensor left_;
  Tensor right_;
  Geometry a_;
  Geometry b_;
  const LinearKernels* packer_ = nullptr;  // set once `right_` is packed
};

struct SweepSizes {
  SweepSizes(Cell cell, const Tensor& input, const Tensor& state)
      : cell(cell),
        rows(input.size(0)),
        batch(state.size(0)),
        hidden(state.size(1)),
        gates(gate_count(cell) * hidden),
        extra(gates > hidden ? hidden : 0) {}

  /// How many elements forward leaves for backward.
  [[nodiscard]] int64_t record_size() const { return rows * (gates + hidden + extra); }
  [[nodiscard]] Sweep sweep_over(const Tensor& record) const {
    Arena parts(record);
    Sweep sweep{cell, hidden};
    sweep.gates = parts.take(rows, gates);
    sweep.previous = parts.take(rows, hidden);
    sweep.extra = parts.take(rows, extra);
    return sweep;
  }

  Cell cell;
  int64_t rows;
  int64_t batch;
  int64_t hidden;
  int64_t gates;
  int64_t extra;
};

Tensor filled_from(const Tensor& target, const Tensor& source) {
  backend_of(target).copy(target, source.defined() ? Operand(source) : Operand(0));
  return target;
}

// Takes as many steps at a time as `record` has rows for.
std::vector<Tensor> fused_forward(const SweepSizes& sizes, const SweepOperands& x,
                                  const TimeSteps& steps, const Tensor& record) {
  const no_grad guard;
  const RecurrentKernels& kernels = *backend_of(record).fused().recurrent;
  Sweep sweep = sizes.sweep_over(record);
  Arena work(record, (sizes.batch * ((2 * sizes.hidden) + sizes.gates)) + (2 * sizes.gates));
  sweep.state = filled_from(work.take(sizes.batch, sizes.hidden), x[kHiddenState]);
  sweep.carry = work.take(sizes.batch, sizes.hidden);
  if (sizes.cell == Cell::Lstm) filled_from(sweep.carry, x[kCellState]);
  sweep.product = work.take(sizes.batch, sizes.gates);
  sweep.biases = work.take(2, sizes.gates);
  filled_from(sweep.biases[0], x[kInputBias]);
  filled_from(sweep.biases[1], x[kHiddenBias]);
  const Tensor output =
      allocate(kOp, backend_of(record), {x[kSweepInput].size(0), sizes.hidden}, record.dtype());

  RowProducts recur(sweep.product, sweep.state, x[kHiddenWeight].t());
  recur.expect(steps.size());
  RowProducts from_input(sweep.gates, x[kSweepInput], x[kInputWeight].t());
  for (auto next = steps.begin(), end = next; next != steps.end();) {
    int64_t rows = 0;
    for (; end != steps.end() && rows + end->count <= sizes.rows; ++end) rows += end->count;
    const int64_t first = std::min(next->first, std::prev(end)->first);
    from_input(first, rows);
    sweep.sequence = rows == output.size(0) ? output : narrow_unchecked(output, 0, first, rows);
    for (; next != end; ++next) {
      poll_interrupt();
      recur(0, next->count);
      kernels.forward(sweep, {next->first - first, next->count});
    }
  }
  std::vector results{output, sweep.state.clone()};
  if (sizes.cell == Cell::Lstm) results.push_back(sweep.carry.clone());
  return results;
}

void fused_backward(Backward& pass, const SweepSizes& sizes, const TimeSteps& steps) {
  const Tensor record = pass.saved(kSweepSlots);
  const RecurrentKernels& kernels = *backend_of(record).fused().recurrent;
  const bool is_gru = sizes.cell == Cell::Gru;
  Sweep sweep = sizes.sweep_over(record);
  Arena work(record, 2 * sizes.batch * sizes.hidden);
  sweep.state = filled_from(work.take(sizes.batch, sizes.hidden), pass.output_grads[1]);
  sweep.carry = filled_from(work.take(sizes.batch, sizes.hidden),
                            sizes.cell == Cell::Lstm ? pass.output_grads[2] : Tensor());
  sweep.sequence = pass.grad().defined() ? pass.grad().contiguous()
                                         : zeros({sizes.rows, sizes.hidden}, record.options());
  Arena grads(record, sizes.rows * sizes.gates * (is_gru ? 2 : 1));
  sweep.gate_grads = grads.take(sizes.rows, sizes.gates);
  sweep.product_grads = is_gru ? grads.take(sizes.rows, sizes.gates) : sweep.gate_grads;

  RowProducts recur(sweep.state, sweep.product_grads, pass.saved(kHiddenWeight));
  recur.expect(steps.size());
  for (size_t i = steps.size(); i-- > 0;) {
    poll_interrupt();
    kernels.backward(sweep, steps[i]);
    if (i > 0 || pass.needs(kHiddenState)) recur(steps[i].first, steps[i].count);
  }

  const auto give = [&](SweepSlot slot, const auto& compute) {
    if (pass.needs(slot)) pass.give(slot, compute());
  };
  give(kSweepInput, [&] { return mm(sweep.gate_grads, pass.saved(kInputWeight)); });
  give(kHiddenState, [&] { return is_gru ? sweep.state + sweep.carry : sweep.state; });
  give(kCellState, [&] { return sweep.carry; });
  give(kInputWeight, [&] { return mm(sweep.gate_grads.t(), pass.saved(kSweepInput)); });
  give(kHiddenWeight, [&] { return mm(sweep.product_grads.t(), sweep.previous); });
  give(kInputBias, [&] { return sum(sweep.gate_grads, 0); });
  give(kHiddenBias, [&] {
    return !is_gru && pass.needs(kInputBias) ? pass.input_grads[kInputBias].clone()
                                             : sum(sweep.product_grads, 0);
  });
}

const char* node_name(Cell cell) {
  constexpr std::array kNames{"RnnTanhBackward0", "RnnReluBackward0", "GruBackward0",
                              "LstmBackward0"};
  return kNames[static_cast<size_t>(cell)];
}

}  // namespace

std::vector<Tensor> run_sweep(Cell cell, const SweepOperands& operands, const TimeSteps& steps) {
  const Tensor& input = operands[kSweepInput];
  Backend& backend = backend_of(input);
  if (backend.fused().recurrent == nullptr || input.is_complex() ||
      operands[kProjection].defined() || operands[kHiddenState].numel() == 0)
    return composed_sweep(cell, operands, steps);
  SweepSizes sizes(cell, input, operands[kHiddenState]);
  const bool records = should_record_any(operands);
  // Only backward needs every step's gates. This many rows keep the product with the input quick.
  constexpr int64_t kRowsAtOnce = 512;
  if (!records) sizes.rows = std::min(sizes.rows, std::max(sizes.batch, kRowsAtOnce));
  const Tensor record = allocate(kOp, backend, sizes.record_size(), input.dtype());
  std::vector<Tensor> results = fused_forward(sizes, operands, steps, record);
  if (!records) return results;
  const Ref<Node> node = make_recomputing_node(
      node_name(cell), operands,
      [sizes, steps](Backward& pass) { fused_backward(pass, sizes, steps); },
      [cell, steps](const Backward& /*pass*/, TensorList x) {
        return composed_sweep(cell, x, steps);
      });
  node->save(record);
  for (const Tensor& result : results) attach(result, node);
  return results;
}

}  // namespace rushlight
