// The entries on which `rushlight.func` and `autograd.forward_ad` stand.
#include "autograd/forward.h"
#include "gate.h"
#include "op_object.h"
#include "ops/lanes/lanes.h"

namespace rushlight::python {
namespace {

constexpr const char* kLevelName = "rushlight.vmap_level";

const Ref<Level>& level_in(PyObject* capsule) {
  const void* held = PyCapsule_GetPointer(capsule, kLevelName);
  if (held == nullptr) throw PythonError{};
  return *static_cast<const Ref<Level>*>(held);
}

const Ref<Level>& open_level_in(HostObject capsule) {
  const Ref<Level>& level = level_in(object_of(capsule));
  if (!open_levels().has(level)) fail("vmap: that level is not open");
  return level;
}

HostObject wrap_level(const Ref<Level>& level) {
  return result(Object(PyCapsule_New(new Ref<Level>(level), kLevelName,
                                     [](PyObject* self) { delete &level_in(self); })));
}

void set_open(const Ref<Level>& level, bool is_open) {
  Levels levels = open_levels();
  is_open ? levels.add(level) : levels.remove(level);
  set_open_levels(std::move(levels));
}

HostObject begin_vmap(int64_t size, int64_t randomness, bool is_empty) {
  if (size < 2) fail("vmap: a level needs at least two lanes");
  const auto mode = static_cast<Randomness>(std::clamp<int64_t>(randomness, 0, 2));
  const auto level = Ref<Level>::adopt(new Level(size, mode));
  level->is_empty = is_empty;
  set_open(level, true);
  return wrap_level(level);
}

void end_vmap(HostObject capsule) {
  const Ref<Level>& level = level_in(object_of(capsule));
  level->size = level->count;
  level->superseded.clear();
  set_open(level, false);
}

// The innermost at which one of the tensors has lanes that have not narrowed, or None.
HostObject innermost_level(TensorList tensors) {
  Levels levels;
  for (const Tensor& tensor : tensors) gather_levels(tensor, levels);
  return levels.empty() ? result(Object::none()) : wrap_level(*(levels.end() - 1));
}

void register_vmap(OpTable& table) {
  constexpr int kForms = kFunction | kQuery;
  table.add("_begin_vmap(size, randomness, is_empty)", begin_vmap, kForms, "");
  table.add("_end_vmap(level)", end_vmap, kForms, "");
  table.add("_is_batching()", is_batching, kForms, "");
  table.add("_innermost_level(tensors)", innermost_level, kForms, "");
  table.add(
      "_set_level_open(level, is_open)",
      [](HostObject level, bool is_open) { set_open(level_in(object_of(level)), is_open); }, kForms,
      "");
  table.add(
      "_describe_level(level)",
      [](HostObject capsule) {
        const Level& level = *level_in(object_of(capsule));
        return Size{level.count, static_cast<int64_t>(level.randomness)};
      },
      kForms, "");
  table.add(
      "_has_lanes(input, level)",
      [](const Tensor& input, HostObject level) {
        return levels_of(input).has(open_level_in(level));
      },
      kForms, "");
  table.add("_has_left_its_rows(input)", has_left_its_rows, kForms, "");
  table.add(
      "_enter_lanes(rows, level, is_argument=False)",
      [](const Tensor& rows, HostObject level, bool is_argument) {
        Tensor lanes = enter_lanes(rows, open_level_in(level));
        if (is_argument && rows.size(0) > 1) mark_as_argument(lanes, rows);
        return lanes;
      },
      kFunction, "");
  table.add(
      "_leave_lanes(input, level)",
      [](const Tensor& input, HostObject level) {
        return leave_lanes(input, open_level_in(level));
      },
      kFunction, "");
}

void register_forward_mode(OpTable& table) {
  constexpr int kForms = kFunction | kQuery;
  table.add(
      "_begin_dual_level()",
      [] {
        ++watchers;
        return int64_t{begin_level()};
      },
      kForms, "");
  table.add(
      "_end_dual_level(level)",
      [](int64_t level) {
        const struct Ending {
          uint32_t level;
          ~Ending() {
            end_level(level);
            --watchers;
          }
        } ending{static_cast<uint32_t>(level)};
        carry_tangents();
      },
      kForms, "");
  table.add(
      "_dual_levels()",
      [] {
        return Size(
            std::vector<int64_t>(forward_state().levels.begin(), forward_state().levels.end()));
      },
      kForms, "");
  table.add("_may_have_tangent(input)", may_have_tangent, kForms, "");
  table.add(
      "_make_dual(primal, tangent, level)",
      [](const Tensor& primal, const Tensor& tangent, int64_t level) {
        return make_dual(primal, tangent, level);
      },
      kFunction, "");
  table.add(
      "_unpack_dual(dual, level)",
      [](const Tensor& dual, int64_t level) { return unpack_dual(dual, level); }, kFunction, "");
  table.add("_without_history(input)", without_history, kFunction, "");
}

}  // namespace

void register_function_transforms(OpTable& table) {
  register_vmap(table);
  register_forward_mode(table);
}

}  // namespace rushlight::python
