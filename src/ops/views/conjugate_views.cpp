#include "ops/views/conjugate_views.h"

#include "graph/mirror.h"
#include "ops/support/common.h"
#include "ops/table.h"

namespace rushlight {
namespace {

bool is_conj(const Tensor& input) { return input.is_complex() && is_conjugate_view(input); }

bool is_negated(const Tensor& input) {
  return !input.is_complex() && is_conjugate_view(input) && input.storage_offset() % 2 == 1;
}

}  // namespace

Ref<Node> make_conjugate_node(Edges&& edges) {
  return make_node("ConjBackward0", std::move(edges), [](Backward& pass) {
    pass.give(pass.input_grads.size() - 1, conj(pass.grad()));
  });
}

Tensor conj_view(const Tensor& input) {
  if (!input.is_complex()) return input;
  Tensor image = make_conjugate_view(input);
  if (should_record(input)) attach(image, make_conjugate_node(edges_of(input)));
  return image;
}

Tensor adjoint_view(const Tensor& input) { return conj_view(input.mT()); }

Tensor matrix_adjoint_view(const Tensor& input) {
  return input.dim() > 2 ? input.H() : adjoint_view(input);  // H() explains the mistake
}

Tensor resolve_conj(const Tensor& input) { return is_conj(input) ? input.clone() : input; }

void register_conjugate_views(OpTable& table) {
  table.add("conj(input)", conj_view, kBoth,
            "A view of the complex conjugates. Any other tensor is returned itself.");
  table.add("adjoint(input)", adjoint_view, kBoth,
            "A view of the conjugate transpose of each matrix.");
  table.add("is_conj(input)", is_conj, kBoth, "Whether this is a complex view made by conj.");
  table.add("resolve_conj(input)", resolve_conj, kBoth,
            "A copy of a view made by conj, and any other tensor itself.");
  table.add("is_neg(input)", is_negated, kBoth,
            "Whether this is the imaginary part of a view made by conj.");
  table.add(
      "resolve_neg(input)",
      [](const Tensor& input) { return is_negated(input) ? input.clone() : input; }, kBoth,
      "A copy of such an imaginary part, and any other tensor itself.");
}

}  // namespace rushlight
