// What `autograd.graph` needs: hooks on saved tensors and on new nodes, and gradient edges.
#pragma once

#include "interop.h"

namespace rushlight {
class OpTable;
}  // namespace rushlight

namespace rushlight::python {

/// How many nodes this thread has made that its `node_creation_hook`s have yet to see.
size_t unreported_nodes();
/// Shows the hooks those after the first `older`, which belong to calls that are still running.
void report_nodes(size_t older);

void register_recording(OpTable& table);

}  // namespace rushlight::python
