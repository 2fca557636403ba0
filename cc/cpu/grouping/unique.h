#pragma once

#include "cc/cpu/runtime/context.h"

namespace segops {

// Lists the distinct values in the order of their first appearance, in their own type, and writes
// where each value stands in that list as an integer of `position_size` bytes.
Status ListInOrderOfAppearance(CpuContext& context, const IndexArray& values, void* positions,
                               int position_size,
                               FunctionRef<Status(int64_t count, void** distinct)> allocate);

}  // namespace segops
