// Making a copy behave as a view.
//
// Note [Conjugate views]
// In PyTorch, `conj` gives a view with a flag that every op must obey. Here it gives a copy, the
// image, which is tied to its source: a write to either storage is passed on to the other. So ops
// and kernels know nothing of it. A write by NumPy or another process shows in an image only when
// that is next written.
//
// For autograd, the image's `base` is its source. A recorded write to the image is recorded on the
// source too. After one to the source, the image finds that it is stale, as any view does.
//
// Only Python makes these, so its lock guards them. In C++, `conj` is a plain copy.
#pragma once

#include "graph/node.h"

namespace rushlight {

/// The conjugate of a complex tensor, tied to it.
Tensor make_conjugate_view(const Tensor& source);
/// Whether the tensor views an image, and shows the conjugates of the first source's values.
bool is_conjugate_view(const Tensor& tensor);
bool is_image(const Storage& storage);
/// Whether the tensor is an image itself, and its `base` is still its source.
bool is_tied_image(const TensorImpl& impl);
/// A node that conjugates the last of its inputs. src/ops/views/conjugate_views.cpp defines it.
Ref<Node> make_conjugate_node(Edges&& edges);

/// `claim_memory`, for the sources that a write to `storage` will reach. An image catches up here.
void claim_reflections(const char* op, const Storage& storage);
/// Passes on the values of a write to `target`.
void reflect_write(const Tensor& target);

}  // namespace rushlight
