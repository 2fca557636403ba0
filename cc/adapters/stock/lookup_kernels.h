// Kernels for the ops around a segment reduction in stock's lookups and sparse updates, which would
// otherwise take most of an accelerated step.
#pragma once

#include <memory>

#include "cc/ops/kernel.h"

namespace segops {

// For Unique of int32 and int64.
std::unique_ptr<Kernel> MakeUniqueKernel(const Node& node);

// For GatherV2 and ResourceGather, of elements that own no memory.
std::unique_ptr<Kernel> MakeGatherKernel(const Node& node);

}  // namespace segops
