#pragma once

#include "cc/core/plan.h"
#include "cc/cpu/runtime/buffer.h"

namespace segops {

// A plan, and the memory behind whichever of its parts are not the caller's own arrays.
struct OwnedPlan : SegmentPlan {
  explicit OwnedPlan(const IndexArray& rows = {}, Weights weights = {})
      : SegmentPlan{{}, rows, weights} {}

  Buffer<int64_t> own_offsets;
  Buffer<int64_t> own_rows;
  Buffer<char> own_weights;
};

}  // namespace segops
