#pragma once

#include "cc/core/engine.h"
#include "cc/cpu/runtime/context.h"

namespace segops {

// Receives the slices that tuples [first, first + count) pick, numbered in row-major order; -1
// stands for a bad tuple that is ignored.
using SliceSink = FunctionRef<void(int64_t first, const int64_t* slices, int64_t count)>;

// Passes every tuple to `sink`, from several threads, or names the first bad index.
Status ForEachSlice(CpuContext& context, const GatherSpec& spec, int64_t slice_cost,
                    SliceSink sink);

// Picks from params of shape [batches, outer, axis_size] slices, by indices of shape [batches, n].
struct AxisGather {
  IndexArray indices;
  int64_t batches;
  int64_t outer;
  int64_t axis_size;
  int64_t slice_bytes;
};

// Writes [batches, outer, n] slices, which must not be empty, or names the first bad index.
Status GatherAlongAxis(CpuContext& context, const AxisGather& gather, const char* params,
                       char* out);

}  // namespace segops
