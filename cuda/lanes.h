// A warp, cut into equal groups of lanes. Each function that communicates must be called by the
// whole warp at once, as the oldest cards require, so loops around them end on AnyLane.
#pragma once

#include "cuda/launch.h"

namespace segops::gpu {

constexpr uint32_t kAllLanes = ~0u;

SEGOPS_DEVICE int LaneInWarp() { return threadIdx.x % kWarpLanes; }
SEGOPS_DEVICE bool AnyLane(bool holds) { return __any_sync(kAllLanes, holds); }

struct LaneGroup {
  int log_size;
  int mask = (1 << log_size) - 1;

  static LaneGroup Covering(int64_t lanes) {
    return {BitsFor(std::min<int64_t>(lanes, kWarpLanes))};
  }

  constexpr int size() const { return mask + 1; }
  constexpr int per_warp() const { return kWarpLanes >> log_size; }

  SEGOPS_DEVICE int lane() const { return threadIdx.x & mask; }
  SEGOPS_DEVICE int number_in_warp() const { return LaneInWarp() >> log_size; }

  // The number of the group's lanes in which this holds.
  SEGOPS_DEVICE int Count(bool holds) const {
    const uint32_t own = kAllLanes >> (kWarpLanes - size()) << (LaneInWarp() - lane());
    return __popc(__ballot_sync(kAllLanes, holds) & own);
  }

  // Every lane of the group gets the same bits.
  template <class T>
  SEGOPS_DEVICE T Sum(T value) const {
    for (int step = 1; step < size(); step *= 2) value += __shfl_xor_sync(kAllLanes, value, step);
    return value;
  }
};

}  // namespace segops::gpu
