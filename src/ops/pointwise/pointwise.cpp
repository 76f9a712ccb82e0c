#include "ops/pointwise/pointwise.h"

#include <cmath>

#include "core/mismatch.h"

namespace rushlight {
namespace {

constexpr size_t kMaxArity = 3;
using Operands = std::span<const Operand>;

// Promotion

// Combines the dtype of a stronger class of operands with that of a weaker class.
std::optional<DType> outrank(std::optional<DType> strong, std::optional<DType> weak) {
  if (!strong || !weak) return strong ? strong : weak;
  if (kind_of(*weak) <= kind_of(*strong)) return strong;
  return is_floating_point(*strong) ? complex_dtype(*strong) : *weak;
}

struct Types {
  DType common;   // of the operands
  DType compute;  // of the formula
  DType result;
};

[[noreturn]] void fail_dtype(const Pointwise& op, DType dtype) {
  const char* remedy = "convert it with to() first";
  if (dtype == bool_) remedy = "use ~ to invert a mask, or convert it with int() first";
  if (is_complex(dtype)) remedy = "it needs real numbers, such as their abs() or real part";
  if (is_quantized(dtype)) remedy = "call dequantize() first";
  if (is_floating_point(dtype)) remedy = "it needs integers or bools";
  fail<NotImplementedError>(op.name, ": not defined for ", dtype, " tensors; ", remedy);
}

Types settle_types(const Pointwise& op, Operands operands) {
  const scalar::FormulaInfo& formula = scalar::info(op.formula);
  DType common = result_type(op.promotion == Promotion::Select ? operands.subspan(1) : operands);
  if (is_quantized(common)) fail_dtype(op, common);
  if (op.promotion == Promotion::ToFloat && !is_inexact(common)) common = get_default_dtype();
  const bool refused = op.promotion == Promotion::Numeric && common == bool_;
  if (refused || !scalar::contains(formula.domain, common)) fail_dtype(op, common);
  Types types{common, compute_dtype(common), common};
  if (formula.cost == scalar::kSpecial) types.compute = float64;
  if (op.promotion == Promotion::Magnitude) types.result = real_dtype(common);
  if (op.promotion == Promotion::Compare) types.result = bool_;
  return types;
}

// Layout

// The strides by which an operand votes on the order of the result's dimensions.
Dims voting_strides(const Tensor& operand, IntList shape, bool is_cast) {
  if (!is_cast) return broadcast_strides(operand.geometry(), shape);
  return broadcast_strides({operand.geometry().sizes, preserved_strides(operand.geometry())},
                           shape);
}

Geometry broadcast_geometry(const Pointwise& op, Operands operands, DType common) {
  Geometry result;
  bool contiguous = true;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) continue;
    if (!broadcast_into(result.sizes, operand.tensor().shape()))
      fail_broadcast(op.name, result.sizes, operand.tensor().shape());
    contiguous = contiguous && operand.tensor().is_contiguous();
  }
  if (contiguous && result.sizes.size() <= 2) {
    result.strides = contiguous_strides(result.sizes);
    return result;
  }
  SmallVector<Dims, kMaxArity> votes;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) continue;
    const bool is_condition = op.promotion == Promotion::Select && &operand == operands.data();
    votes.push_back(voting_strides(operand.tensor(), result.sizes,
                                   !is_condition && operand.tensor().dtype() != common));
  }
  result.strides = strides_following(result.sizes, votes);
  return result;
}

// The result's dimensions lie in memory in the order that the operands' do.
Geometry result_geometry(const Pointwise& op, Operands operands, DType common) {
  const Tensor* model = nullptr;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor() || operand.tensor().dim() == 0) continue;
    const Tensor& tensor = operand.tensor();
    if (!tensor.is_contiguous() || (model != nullptr && model->shape() != tensor.shape()))
      return broadcast_geometry(op, operands, common);
    model = &tensor;
  }
  return model != nullptr ? contiguous_geometry(model->shape()) : Geometry{};
}

// Autograd

class PointwiseNode final : public Node {
 public:
  // Saves the operands that the needed partials use. `target` is about to be overwritten, if given.
  PointwiseNode(const Pointwise& op, Operands operands, const Tensor* target)
      : Node(op.node, edges_from(operands)), partials_(op.partials) {
    for (size_t i = 0; i < operands.size(); ++i) uses_ |= edges[i] ? partials_[i].uses : 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!operands[i].is_tensor()) {
        numbers_[i] = operands[i].scalar();
        uses_ &= ~(1 << i);
      } else if ((uses_ & (1 << i)) != 0) {
        const Tensor& input = operands[i].tensor();
        if (target != nullptr && is_touched_by(input, *target)) {
          save_copy(duplicate(input, input.dtype()), edges[i]);
        } else {
          save(input);
        }
      }
    }
  }

  void save_result(const Tensor& result) {
    if ((uses_ & kResult) != 0) save_output(result);
  }

  void backward(Backward& pass) override {
    std::array<Tensor, kMaxArity> inputs;
    const Values values = saved_values(inputs);
    for (size_t i = 0; i < edges.size(); ++i) {
      if (!pass.needs(i)) continue;
      Tensor grad = pass.grad().is_complex() ? partials_[i].apply(conj(pass.grad()), values)
                                             : partials_[i].apply(pass.grad(), values);
      pass.give(i, grad.is_complex() ? conj(grad) : std::move(grad));
    }
  }

  // A real partial is its own transpose.
  bool push(TensorList tangents, std::span<Tensor> results) override {
    const OutputInfo& output = outputs[0];
    const auto is_complex_tangent = [](const Tensor& t) { return t.defined() && t.is_complex(); };
    if (is_complex(output.dtype) || std::ranges::any_of(tangents, is_complex_tangent)) return false;
    std::array<Tensor, kMaxArity> inputs;
    const Values values = saved_values(inputs);
    for (size_t i = 0; i < edges.size(); ++i) {
      if (!tangents[i].defined()) continue;
      Tensor tangent = tangents[i].to(output.device, output.dtype);
      if (tangent.shape() != output.sizes) tangent = expand(tangent, output.sizes);
      Tensor term = partials_[i].apply(tangent, values);
      results[0] = results[0].defined() ? results[0] + term : std::move(term);
    }
    return true;
  }

 private:
  // `inputs` keeps the operands alive.
  [[gnu::always_inline]] Values saved_values(std::array<Tensor, kMaxArity>& inputs) {
    size_t slot = 0;
    const auto operand = [&](size_t i) {
      return (uses_ & (1 << i)) != 0 ? Operand(inputs[i] = saved(slot++)) : Operand(numbers_[i]);
    };
    return {operand(0), operand(1), operand(2), (uses_ & kResult) != 0 ? saved(slot) : Tensor()};
  }

  static Edges edges_from(Operands operands) {
    Edges result;
    for (const Operand& operand : operands)
      result.push_back(operand.is_tensor() ? gradient_edge(operand.tensor()) : Edge{});
    return result;
  }

  std::array<Partial, kMaxArity> partials_;
  std::array<Scalar, kMaxArity> numbers_;
  int uses_ = kNothing;
};

// Running

// The operands as the backend gets them, where those differ from the caller's.
class Inputs {
 public:
  explicit Inputs(Operands operands) : view_(operands) {}

  [[nodiscard]] Operands get() const { return view_; }
  void replace(size_t index, Tensor tensor) { own()[index] = copies_[index] = std::move(tensor); }
  void replace(size_t index, Scalar number) { own()[index] = number; }

 private:
  SmallVector<Operand, kMaxArity>& own() {
    if (replaced_.empty()) replaced_.append(view_.data(), view_.data() + view_.size());
    view_ = replaced_;
    return replaced_;
  }

  Operands view_;
  SmallVector<Operand, kMaxArity> replaced_;
  std::array<Tensor, kMaxArity> copies_;
};

// A number is compared after rounding to the tensor's dtype, unless it lies outside its range.
void settle_compared_number(Inputs& inputs, size_t index, Types& types) {
  const Scalar number = inputs.get()[index].scalar();
  if (is_inexact(types.common)) {
    if (!number.fits(types.common)) {
      if (number.is_integral() && !is_complex(types.common)) types.compute = float64;
    } else if (types.compute != types.common) {
      alignas(kMaxElementSize) std::byte element[kMaxElementSize];
      number.store(element, types.common);
      inputs.replace(index, Scalar::load(element, types.common));
    }
  } else if (number.fits(types.common) && types.common != bool_) {
    return;
  } else if (number.beyond_int64() || types.common == uint64) {
    inputs.replace(index, std::copysign(HUGE_VAL, number.real()));
    types.compute = float64;
  } else if (!number.fits(types.common)) {
    types.compute = int64;
  }
}

void settle_inputs(const Pointwise& op, Inputs& inputs, Types& types) {
  const bool compares = op.promotion == Promotion::Compare;
  for (size_t i = 0; i < inputs.get().size(); ++i) {
    const Operand& operand = inputs.get()[i];
    if (operand.is_tensor()) {
      // Half types compute in float, which must not let another dtype skip its rounding to half.
      const bool rounds = is_inexact(types.common) && compute_dtype(types.common) != types.common &&
                          operand.tensor().dtype() != types.common;
      if (rounds && (compares || operand.tensor().dim() > 0))
        inputs.replace(i, duplicate(operand.tensor(), types.common));
    } else if (compares) {
      settle_compared_number(inputs, i, types);
    } else if (operand.scalar().beyond_int64() && !is_inexact(types.common) &&
               !operand.scalar().fits(types.common)) {
      fail<OverflowError>(op.name, ": the integer ", operand.scalar(),
                          " is too big for int64; write it as a float");
    }
  }
}

bool is_host_number(const Tensor& tensor) { return tensor.dim() == 0 && tensor.is_cpu(); }

// As in PyTorch, a 0-d tensor on the CPU may meet tensors on any device.
Backend& mixed_backend(const char* op, Inputs& inputs) {
  Backend* backend = nullptr;
  for (size_t i = 0; i < inputs.get().size(); ++i) {
    if (!inputs.get()[i].is_tensor()) continue;
    if (const Tensor& tensor = inputs.get()[i].tensor(); is_host_number(tensor)) {
      inputs.replace(i, tensor.item());
    } else if (backend == nullptr) {
      backend = &backend_of(tensor);
    } else {
      check_same_device(op, *backend, tensor);
    }
  }
  return backend != nullptr ? *backend : backend_for(kCpu);
}

Backend& common_backend(const char* op, Inputs& inputs) {
  Backend* backend = nullptr;
  for (const Operand& operand : inputs.get()) {
    if (!operand.is_tensor()) continue;
    if (backend == nullptr) backend = &backend_of(operand.tensor());
    if (backend != &backend_of(operand.tensor())) return mixed_backend(op, inputs);
  }
  return backend != nullptr ? *backend : backend_for(get_default_device());
}

bool any_requires_grad(Operands operands) {
  return std::ranges::any_of(operands, [](const Operand& operand) {
    return operand.is_tensor() && operand.tensor().requires_grad();
  });
}

void check_in_place(const Pointwise& op, Operands operands, const Tensor& target,
                    const Types& types) {
  for (const Operand& operand : operands) {
    if (!operand.is_tensor() || is_expandable_to(operand.tensor().shape(), target.shape()))
      continue;
    fail(op.name, "_: output with shape ", target.shape(), " doesn't match the broadcast shape ",
         broadcast_geometry(op, operands, types.common).sizes,
         "; an in-place op cannot grow its tensor, so use the out-of-place form",
         show_expansion(operand.tensor().shape(), target.shape()));
  }
  if (!can_cast(types.result, target.dtype())) {
    fail(op.name, "_: result type ", types.result, " can't be cast to the desired output type ",
         target.dtype(), "; use the out-of-place form, or convert the tensor first");
  }
  check_writable(op.name, target);
}

// Gets the target ready, and copies each input that writing it would spoil.
void prepare_target(const Pointwise& op, Inputs& inputs, Into into, const Types& types,
                    bool records) {
  const Tensor& target = *into.target();
  if (into.in_place()) {
    check_in_place(op, inputs.get(), target, types);
  } else {
    const Geometry geometry = result_geometry(op, inputs.get(), types.common);
    for (size_t i = 0; i < inputs.get().size(); ++i) {  // resizing must not reshape an input
      if (inputs.get()[i].is_tensor() && inputs.get()[i].tensor().is_same(target))
        inputs.replace(i, alias(target));
    }
    prepare_out(op.name, target, geometry, types.result, records);
  }
  for (size_t i = 0; i < inputs.get().size(); ++i) {
    const Operand& operand = inputs.get()[i];
    if (operand.is_tensor() && is_clobbered_by(operand.tensor(), target))
      inputs.replace(i, duplicate(operand.tensor(), operand.tensor().dtype()));
  }
}

void record(const Pointwise& op, Operands operands, const Tensor& result) {
  auto* node = new PointwiseNode(op, operands, nullptr);
  attach(result, Ref<Node>::adopt(node));
  node->save_result(result);
}

// The commonest operands need no promotion, broadcast or choice of layout: real numbers, and
// contiguous floats of one dtype, shape and device. Returns the first tensor, if they are such.
const Tensor* plain_model(const Pointwise& op, Operands operands) {
  const Tensor* model = nullptr;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) {
      if (operand.scalar().kind() == Kind::Complex || operand.scalar().beyond_int64())
        return nullptr;
      continue;
    }
    const TensorImpl& impl = operand.tensor().impl();
    if (!impl.contiguous) return nullptr;
    if (model == nullptr) {
      model = &operand.tensor();
    } else if (const TensorImpl& first = model->impl();
               impl.dtype != first.dtype || IntList(impl.geometry.sizes) != first.geometry.sizes ||
               &impl.storage->backend() != &first.storage->backend()) {
      return nullptr;
    }
  }
  const scalar::FormulaInfo& formula = scalar::info(op.formula);
  const bool suits = model != nullptr && (model->dtype() == float32 || model->dtype() == float64) &&
                     op.promotion != Promotion::Select && formula.cost != scalar::kSpecial &&
                     scalar::contains(formula.domain, model->dtype());
  return suits ? model : nullptr;
}

Tensor apply_plainly(const Pointwise& op, Operands operands, const Tensor& model) {
  Backend& backend = backend_of(model);
  const bool compares = op.promotion == Promotion::Compare;
  Tensor result = allocate(op.name, backend, model.shape(), compares ? bool_ : model.dtype());
  backend.map(op.formula, model.dtype(), result, operands.first(scalar::info(op.formula).arity));
  if (any_requires_grad(operands) && op.node != nullptr && !compares && is_grad_enabled())
    record(op, operands, result);
  return result;
}

bool is_plain_write(const Pointwise& op, Operands operands, const Tensor& model, Into into) {
  const auto is_clobbered = [&](const Operand& operand) {
    return operand.is_tensor() && &operand.tensor() != &model &&
           may_overlap(operand.tensor(), model);
  };
  return into.in_place() && into.target()->is_same(model) &&
         !(any_requires_grad(operands) && is_grad_enabled()) &&
         std::ranges::none_of(operands, is_clobbered) && op.promotion != Promotion::Compare;
}

[[gnu::noinline]] Tensor apply_to_any(const Pointwise& op, Operands operands, Into into) {
  const bool wants_grad =
      any_requires_grad(operands) && (op.node != nullptr || into.in_place()) && is_grad_enabled();
  if (wants_grad && into.in_place()) check_recordable_write(op.name, *into.target());
  Types types = settle_types(op, operands);
  const bool records = wants_grad && (into.in_place() || is_inexact(types.result));

  Inputs inputs(operands);
  settle_inputs(op, inputs, types);
  Backend& backend = common_backend(op.name, inputs);
  if (into.target() != nullptr) {
    check_same_device(op.name, backend, *into.target());
    prepare_target(op, inputs, into, types, records);
  }
  Tensor result =
      into.target() != nullptr
          ? *into.target()
          : allocate(op.name, backend, result_geometry(op, operands, types.common), types.result);

  Ref<Node> node;
  if (records) {
    // Only an in-place comparison gets here without a derivative of its own.
    constexpr Pointwise kStep{"", {}, {}, "ComparisonBackward0", {kFlat, kFlat, kFlat}};
    node = Ref<Node>::adopt(
        new PointwiseNode(op.node != nullptr ? op : kStep, operands, into.target()));
  }
  backend.map(op.formula, types.compute, result,
              inputs.get().first(scalar::info(op.formula).arity));
  if (into.target() != nullptr) {
    finish_write(result, node);
  } else if (node) {
    attach(result, node);
  }
  if (node) static_cast<PointwiseNode&>(*node).save_result(result);
  return result;
}

}  // namespace

DType result_type(std::span<const Operand> operands) {
  if (operands.size() == 2 && operands[0].is_tensor() && operands[1].is_tensor() &&
      operands[0].tensor().dtype() == operands[1].tensor().dtype())
    return operands[0].tensor().dtype();
  std::optional<DType> dimensioned;
  std::optional<DType> zero_dim;
  std::optional<DType> numbers;
  const auto widen = [](std::optional<DType>& group, DType dtype) {
    group = group && *group != dtype ? promote_types(*group, dtype) : dtype;
  };
  for (const Operand& operand : operands) {
    if (operand.is_tensor()) {
      widen(operand.tensor().dim() > 0 ? dimensioned : zero_dim, operand.tensor().dtype());
    } else {
      widen(numbers, default_dtype_of(operand.scalar().kind()));
    }
  }
  return outrank(dimensioned, outrank(zero_dim, numbers)).value_or(get_default_dtype());
}

Tensor like_grad(const Operand& operand, const Tensor& g) {
  return operand.is_tensor() ? operand.tensor().to(g.dtype())
                             : full({}, 0, g.options()).add_(operand);
}

Tensor apply(const Pointwise& op, std::initializer_list<Operand> operand_list, Into into) {
  const Operands operands(operand_list.begin(), operand_list.size());
  const Tensor* model = plain_model(op, operands);
  if (model != nullptr && into.target() == nullptr) return apply_plainly(op, operands, *model);
  if (model == nullptr || !is_plain_write(op, operands, *model, into))
    return apply_to_any(op, operands, into);
  claim_memory(op.name, *model);
  backend_of(*model).map(op.formula, model->dtype(), *model,
                         operands.first(scalar::info(op.formula).arity));
  finish_write(*model, {});
  return *model;
}

}  // namespace rushlight
