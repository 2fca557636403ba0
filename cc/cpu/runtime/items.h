// Sharing out jobs that could each use all threads, such as one for each table.
#pragma once

#include "cc/cpu/runtime/context.h"

namespace segops {

// Runs each item, and returns the failure of the first that had one. An item with a large share of
// the cost gets `context`. The others run side by side, each with a context of one thread, which
// gives the same bits and keeps an item's data in one core's cache.
Status ForEachItem(CpuContext& context, int64_t num_items, FunctionRef<int64_t(int64_t)> cost,
                   FunctionRef<Status(CpuContext&, int64_t)> run);

}  // namespace segops
