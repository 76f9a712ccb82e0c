// Comparing elements, and choosing between them.
#include "ops/pointwise/pointwise.h"
#include "ops/table.h"

namespace rushlight {

using scalar::id;
using enum Promotion;

namespace {

Tensor compare(const char* name, FormulaId formula, const Operand& left, const Operand& right,
               Into into) {
  return apply({name, formula, Compare}, {left, right}, into);
}

// The part of `g` that goes to a candidate which loses where `beaten`. A tie splits it evenly.
Tensor share(const Tensor& g, const Tensor& beaten, const Tensor& tied) {
  return where(beaten, 0, where(tied, g / 2, g));
}

Tensor first_if_larger(const Tensor& g, const Values& v) { return share(g, v.a < v.b, v.a == v.b); }
Tensor first_if_smaller(const Tensor& g, const Values& v) {
  return share(g, v.a > v.b, v.a == v.b);
}

constexpr Pointwise kMaximum{
    "maximum",
    id<scalar::Maximum>,
    Common,
    "MaximumBackward0",
    {Partial{kA | kB, first_if_larger}, Partial{kA | kB, first_if_smaller}}};
constexpr Pointwise kMinimum{
    "minimum",
    id<scalar::Minimum>,
    Common,
    "MinimumBackward0",
    {Partial{kA | kB, first_if_smaller}, Partial{kA | kB, first_if_larger}}};

// With tensors for bounds, clamp is a maximum and then a minimum, except where the bounds meet.
constexpr int kAll = kA | kB | kC;
constexpr Pointwise kClampByTensors{
    "clamp",
    id<scalar::Clamp>,
    Common,
    "ClampBackward0",
    {Partial{kAll,
             [](const Tensor& g, const Values& v) {
               return share(g, ~((v.a >= v.b) & (v.a <= v.c)), (v.a == v.b) ^ (v.a == v.c));
             }},
     Partial{kAll,
             [](const Tensor& g, const Values& v) {
               return share(g, ~((v.a <= v.b) & (v.b <= v.c) & (v.a < v.c)), v.a == v.b);
             }},
     Partial{kAll, [](const Tensor& g, const Values& v) {
               return share(g, ~(((v.a >= v.c) & (v.a > v.b)) | (v.c < v.b)),
                            (v.a == v.c) & (v.b < v.c));
             }}}};

// With numbers for bounds, only elements strictly inside them get a gradient.
constexpr Pointwise kClampByNumbers{"clamp",
                                    id<scalar::Clamp>,
                                    Common,
                                    "ClampBackward1",
                                    {Partial{kAll, [](const Tensor& g, const Values& v) {
                                               return where((v.a > v.b) & (v.a < v.c), g, 0);
                                             }}}};
constexpr Pointwise kClampBelow{
    "clamp",
    id<scalar::Maximum>,
    Common,
    "ClampBackward1",
    {Partial{kA | kB, [](const Tensor& g, const Values& v) { return where(v.a > v.b, g, 0); }}}};
constexpr Pointwise kClampAbove{
    "clamp",
    id<scalar::Minimum>,
    Common,
    "ClampBackward1",
    {Partial{kA | kB, [](const Tensor& g, const Values& v) { return where(v.a < v.b, g, 0); }}}};

// An integer bound that no element can reach becomes the dtype's own limit, instead of wrapping.
Operand within_range(const Operand& bound, DType dtype, bool is_upper) {
  if (bound.is_tensor() || kind_of(dtype) != Kind::Integer || bound.scalar().fits(dtype))
    return bound;
  if ((bound.scalar().real() > 0) != is_upper) {
    fail("clamp: every result would be ", bound.scalar(), ", which cannot be converted to ", dtype,
         " without overflow; use a wider dtype");
  }
  const auto highest = static_cast<uint64_t>(
      UINT64_MAX >> (64 - (8 * element_size(dtype)) + (is_unsigned(dtype) ? 0 : 1)));
  if (is_upper) return highest;
  return is_unsigned(dtype) ? 0 : -static_cast<int64_t>(highest) - 1;
}

}  // namespace

Tensor eq(const Operand& input, const Operand& other, Into into) {
  return compare("eq", id<scalar::Equal>, input, other, into);
}
Tensor ne(const Operand& input, const Operand& other, Into into) {
  return compare("ne", id<scalar::NotEqual>, input, other, into);
}
Tensor lt(const Operand& input, const Operand& other, Into into) {
  return compare("lt", id<scalar::Less>, input, other, into);
}
Tensor le(const Operand& input, const Operand& other, Into into) {
  return compare("le", id<scalar::LessEqual>, input, other, into);
}
Tensor gt(const Operand& input, const Operand& other, Into into) {
  return compare("gt", id<scalar::Greater>, input, other, into);
}
Tensor ge(const Operand& input, const Operand& other, Into into) {
  return compare("ge", id<scalar::GreaterEqual>, input, other, into);
}

Tensor maximum(const Operand& input, const Operand& other, Into into) {
  return apply(kMaximum, {input, other}, into);
}
Tensor minimum(const Operand& input, const Operand& other, Into into) {
  return apply(kMinimum, {input, other}, into);
}

Tensor clamp(const Tensor& input, const std::optional<Operand>& min,
             const std::optional<Operand>& max, Into into) {
  if (min && max) {
    const DType dtype = result_type({input, *min, *max});
    const Pointwise& op = min->is_tensor() || max->is_tensor() ? kClampByTensors : kClampByNumbers;
    return apply(op, {input, within_range(*min, dtype, false), within_range(*max, dtype, true)},
                 into);
  }
  if (!min && !max) fail("clamp: min and max are both None; give at least one of them");
  const Operand& bound = min ? *min : *max;
  if (bound.is_tensor())
    return apply((min ? kMaximum : kMinimum).recorded_as(kClampByTensors.node), {input, bound},
                 into);
  return apply(min ? kClampBelow : kClampAbove,
               {input, within_range(bound, result_type({input, bound}), !min)}, into);
}

Tensor where(const Tensor& condition, const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{
      "where",
      id<scalar::Where>,
      Select,
      "WhereBackward0",
      {Partial{},
       Partial{kA, [](const Tensor& g, const Values& v) { return where(v.a.tensor(), g, 0); }},
       Partial{kA, [](const Tensor& g, const Values& v) { return where(v.a.tensor(), 0, g); }}}};
  if (condition.dtype() == uint8) return where(condition.bool_(), input, other, into);
  if (condition.dtype() != bool_)
    fail("where: the condition must be a boolean tensor, not ", condition.dtype(),
         "; compare it, as in x != 0");
  for (const Operand* choice : {&input, &other}) {
    if (choice->is_tensor() || !choice->scalar().is_integral()) continue;
    check_fits("where", choice->scalar(), result_type({input, other}));
  }
  return apply(op, {condition, input, other}, into);
}

Tensor fmax(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{"fmax", id<scalar::Fmax>, Common, "FmaxBackward0",
                                kMaximum.partials};
  return apply(op, {input, other}, into);
}

Tensor fmin(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{"fmin", id<scalar::Fmin>, Common, "FminBackward0",
                                kMinimum.partials};
  return apply(op, {input, other}, into);
}

Tensor heaviside(const Operand& input, const Operand& other, Into into) {
  static constexpr Pointwise op{"heaviside",
                                id<scalar::Heaviside>,
                                Common,
                                "HeavisideBackward0",
                                {kFlat, RUSHLIGHT_PARTIAL(kA, where(v.a == 0, g, 0))}};
  return apply(op, {input, other}, into);
}

Tensor Tensor::clamp(const std::optional<Operand>& min, const std::optional<Operand>& max) const {
  return rushlight::clamp(*this, min, max);
}
Tensor Tensor::clamp_(const std::optional<Operand>& min, const std::optional<Operand>& max) const {
  return rushlight::clamp(*this, min, max, Into::self(*this));
}

void register_comparison(OpTable& table) {
#define RUSHLIGHT_REGISTER(name, doc) \
  table.add(#name "(input: Tensor, other)", name, kPointwise, doc);
  RUSHLIGHT_COMPARISON_OPS(RUSHLIGHT_REGISTER)
#undef RUSHLIGHT_REGISTER
  table.add("clamp(input, min=None, max=None)", clamp, kPointwise | kInPlaceFunction,
            "Limits the elements to [min, max].");
  table.add(
      "where(condition, input, other)",
      [](const Tensor& condition, const Operand& input, const Operand& other, Into into) {
        return where(condition, input, other, into);
      },
      kFactory, "input where the condition holds, and other elsewhere.");
  table.add(
      "where(condition)", [](const Tensor& condition) { return where(condition); }, kFunction,
      "With only a condition: the positions at which it holds, as one index tensor per dimension.");
  table.add(
      "where(input, condition, other)",
      [](const Tensor& input, const Tensor& condition, const Operand& other) {
        return where(condition, input, other);
      },
      kMethod, "This tensor where the condition holds, and other elsewhere.");
  table.add(
      "clamp_min(input, min)",
      [](const Tensor& input, const Operand& min, Into into) {
        return clamp(input, min, {}, into);
      },
      kPointwise | kInPlaceFunction, "Raises the elements to at least min.");
  table.add(
      "clamp_max(input, max)",
      [](const Tensor& input, const Operand& max, Into into) {
        return clamp(input, {}, max, into);
      },
      kPointwise | kInPlaceFunction, "Lowers the elements to at most max.");
  table.alias("clip", "clamp");
  table.alias("greater", "gt");
  table.alias("greater_equal", "ge");
  table.alias("less", "lt");
  table.alias("less_equal", "le");
  table.alias("not_equal", "ne");
}

}  // namespace rushlight
