#pragma once

#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/grouping/owned_plan.h"

namespace segops {

// As GroupDistinct, with the distinct keys in any order that follows from the input alone. A short
// list is grouped through a hash table, in the order of first sight, and on one thread.
Status GroupInAnyOrder(CpuContext& context, const Keys& keys, OwnedPlan* plan,
                       Buffer<int64_t>* distinct, int64_t row_limit = 0);

}  // namespace segops
