// What autograd and the Python package need of sparse tensors.
//
// Note [Sparse tensors]
// A sparse tensor has a shape, a dtype and a history like any other, but its storage holds no
// memory. It points to two dense tensors: the coordinates of the entries, and their values. Its
// backend refuses every primitive, so a dense op can never read it, and none tests for it.
//
// Every layout keeps coordinates. CSR and CSC differ from COO in how the entries are ordered, and
// in how Python shows them. Ops on sparse tensors are dense ops between `values_at` and `make`,
// which have the derivatives. The gradient of a sparse tensor may be sparse or dense.
#pragma once

#include <functional>
#include <memory>

#include "core/backend.h"

namespace rushlight::sparse {

enum class Layout : uint8_t { Coo, Csr, Csc };

struct Derived;

/// Which entries a tensor has. Tensors share it, and with it the work of sorting them.
struct Pattern {
  Dims shape;
  /// int64, with a row for each sparse dimension and a column for each entry.
  Tensor indices;
  Layout layout = Layout::Coo;
  /// Whether the entries are in the layout's order, each once.
  bool is_coalesced = false;
  /// What compressed indices are shown as.
  DType index_dtype = int64;
  mutable std::shared_ptr<Derived> derived{};

  [[nodiscard]] int64_t rank() const { return indices.size(0); }
  [[nodiscard]] int64_t count() const { return indices.size(1); }
};
using SharedPattern = std::shared_ptr<const Pattern>;

SharedPattern pattern_of(const Tensor& sparse);
/// The values as they are stored, with no history.
Tensor stored_values(const Tensor& sparse);

/// `values` has a first dimension for the entries, and then the dense dimensions.
Tensor make(SharedPattern pattern, const Tensor& values);
/// The elements of a sparse or dense tensor at a pattern's entries.
Tensor values_at(const Tensor& input, const SharedPattern& pattern);
/// The same entries, with `function(values)`. It must be linear, as repeats may not be merged
/// first.
Tensor map_values(const Tensor& sparse, const std::function<Tensor(const Tensor&)>& function);
/// Makes `target`, and all that share its storage, hold what `source` does.
void assign(const Tensor& target, const Tensor& source);

Tensor coalesce(const Tensor& sparse);
/// A dense tensor is returned as it is.
Tensor to_dense(const Tensor& input);
Tensor to(const Tensor& sparse, Device device, DType dtype);
/// The sum of tensors of one shape and dtype. It is sparse if both are.
Tensor add(const Tensor& first, const Tensor& second);
Tensor add_(const Tensor& target, const Tensor& sparse);

}  // namespace rushlight::sparse
