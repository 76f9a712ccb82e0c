#include "autocast.h"

#include <algorithm>
#include <map>

#include "cast_cache.h"
#include "core/profile.h"
#include "gate.h"
#include "op_object.h"

namespace rushlight::python {
namespace {

// The lower dtype for each DeviceType that has autocast on.
thread_local std::array<std::optional<DType>, 4> lower_dtypes;
thread_local bool caches_casts = true;

std::optional<DType>& lower_dtype(Device device) {
  return lower_dtypes[static_cast<size_t>(device.type)];
}

bool is_eligible(const Tensor& tensor) {
  return tensor.is_floating_point() && tensor.dtype() != float64 &&
         lower_dtype(tensor.device()).has_value();
}

bool is_float(const Tensor& tensor) { return is_eligible(tensor) && tensor.dtype() == float32; }
bool holds_float(const Operand& operand) {
  return operand.is_tensor() && is_float(operand.tensor());
}

bool is_operand(ArgKind kind) { return kind == ArgKind::Tensor || kind == ArgKind::Operand; }

void give_lower_dtype(Arg& arg) {
  arg.given = lower_dtype(kCpu).has_value();
  arg.integer = static_cast<int64_t>(lower_dtype(kCpu).value_or(float32));
}

// The search is too slow to make for each product.
Casts casts_of(std::string_view op) {
  static auto& known = *new std::map<std::string_view, Casts>;
  const auto [place, is_new] = known.try_emplace(op);
  if (is_new)
    place->second =
        Casts::among(std::ranges::find(op_table().entries(), op, &OpEntry::name)->forms);
  return place->second;
}

}  // namespace

bool is_autocast_on() {
  return std::ranges::any_of(lower_dtypes, [](const auto& dtype) { return dtype.has_value(); });
}

Autocast::Autocast(const OpEntry& entry, Frame& frame)
    : rule_(entry.choose_casts != nullptr ? entry.choose_casts(frame.args.data())
                                          : Casts::among(entry.forms)) {
  for (size_t i = 0; i < entry.types.size(); ++i) {
    const Arg& arg = frame.args[i];
    const ArgKind kind = entry.types[i].kind;
    if (!arg.given) continue;
    if (kind == ArgKind::DType) return;  // the caller has chosen
    if (is_operand(kind) && holds_float(arg.operand)) has_float_ = true;
    if (kind == ArgKind::Tensors && std::ranges::any_of(arg.tensors, is_float)) has_float_ = true;
  }
  for (size_t i = 0; i < entry.types.size(); ++i) {
    Arg& arg = frame.args[i];
    const ArgKind kind = entry.types[i].kind;
    if (arg.given && is_operand(kind)) convert(arg.operand);
    if (arg.given && kind == ArgKind::Tensors) {
      std::vector<Tensor>& list = lists_.emplace_back();
      for (const Tensor& tensor : arg.tensors) list.push_back(converted(tensor));
      arg.tensors = list;
      if (rule_.cpu == Precision::Own && !list.empty() && list[0].is_cpu())
        give_lower_dtype(frame.args[entry.types.size() - 1]);
    }
  }
}

Autocast::Autocast(std::string_view op, Operand& left, Operand& right)
    : rule_(casts_of(op)), has_float_(holds_float(left) || holds_float(right)) {
  convert(left);
  convert(right);
}

Tensor Autocast::converted(const Tensor& tensor) const {
  if (!is_eligible(tensor)) return tensor;
  const profile::Scope scope([] { return "autocast"; });
  switch (tensor.is_cpu() ? rule_.cpu : rule_.gpu) {
    case Precision::Unchanged:
    case Precision::Own:
    case Precision::LowerResult: break;
    case Precision::Lower: {
      const DType lower = lower_dtype(tensor.device()).value_or(float32);
      return caches_casts ? cached_cast(tensor, lower) : tensor.to(lower);
    }
    case Precision::Float: return tensor.to(float32);
    case Precision::Widest: return has_float_ ? tensor.to(float32) : tensor;
    case Precision::Refused:
      fail(
          "binary_cross_entropy and BCELoss are unsafe to autocast; drop the sigmoid, and use "
          "binary_cross_entropy_with_logits or BCEWithLogitsLoss");
  }
  return tensor;
}

Object Autocast::finished(Object result) const {
  if (rule_.gpu != Precision::LowerResult || !is_eligible(tensor_of(result.get()))) return result;
  const Tensor& values = tensor_of(result.get());
  return wrap(values.to(lower_dtype(values.device()).value_or(float32)), Py_TYPE(result.get()));
}

void Autocast::convert(Operand& operand) {
  if (operand.is_tensor()) operand = tensors_.emplace_back(converted(operand.tensor()));
}

void register_autocast(OpTable& table) {
  table.add(
      "_set_autocast(device, dtype=None)",
      [](std::string_view device, std::optional<DType> dtype) {
        const bool was_on = std::exchange(lower_dtype(Device::parse(device)), dtype).has_value();
        watchers += static_cast<int>(dtype.has_value()) - static_cast<int>(was_on);
      },
      kFunction, "");
  table.add("clear_autocast_cache()", clear_cast_cache, kFunction,
            "Frees the converted weights that autocast keeps until its outermost block ends.");
  table.add(
      "is_autocast_cache_enabled()", [] { return caches_casts; }, kFunction,
      "Whether autocast converts a weight only once, for as long as it is not written.");
  table.add(
      "set_autocast_cache_enabled(enabled)", [](bool enabled) { caches_casts = enabled; },
      kFunction, "Sets that, for this thread.");
}

}  // namespace rushlight::python
