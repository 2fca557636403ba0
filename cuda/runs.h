// Where the runs of a list of entries begin and end, and which group of lanes takes each.
//
// The same three runs, 0: [a b], 1: [] and 2: [c], as
//   splits  0 2 2 3
//   keys    0 0 2
// Even runs need neither.
#pragma once

#include "cuda/arrays.h"
#include "cuda/lanes.h"

namespace segops::gpu {

// A group without a run has an empty one, with the key -1.
struct Run {
  int64_t key = -1;
  int64_t begin = 0;
  int64_t size = 0;
};

struct Runs {
  int64_t count;  // Of the entries.
  int64_t num_keys;
  Integers keys = {};
  Integers splits = {};
  int64_t length = 0;   // Of even runs.
  int64_t origin = 0;   // Is subtracted from keys or splits, which several lists may then share.
  int* flag = nullptr;  // Is raised for keys or splits that are out of order or out of range.
  bool may_end_early = false;  // The last split may come before the last entries.

  static Runs Even(int64_t num_keys, int64_t length) {
    return {num_keys * length, num_keys, {}, {}, length};
  }

  constexpr bool is_keyed() const { return keys.element_size != 0; }
  constexpr bool has_splits() const { return splits.element_size != 0; }
  constexpr int64_t longest() const { return is_keyed() || has_splits() ? count : length; }

  // The next two are for runs without keys.
  SEGOPS_DEVICE int64_t Begin(int64_t key) const {
    return has_splits() ? splits[key] - origin : key * length;
  }
  // A run with bad splits is empty.
  SEGOPS_DEVICE Run At(int64_t key) const {
    if (!has_splits()) return {key, key * length, length};
    int64_t bounds[2];
    splits.Gather([key](int j) { return key + j; }, bounds);
    const uint64_t begin = bounds[0] - origin, end = bounds[1] - origin;
    if (key == 0 && (begin != 0 || (!may_end_early && Begin(num_keys) != count))) Raise(flag);
    if (begin > end || end > count) return Raise(flag), Run{key};
    return {key, static_cast<int64_t>(begin), static_cast<int64_t>(end - begin)};
  }

  // The run that holds an entry. The lanes of a group, which ask about the same, share the search.
  SEGOPS_DEVICE int64_t KeyAt(int64_t entry, LaneGroup group) const {
    if (is_keyed()) return keys[entry] - origin;
    if (!has_splits()) return entry / length;
    const int bits = max(group.log_size, 1);
    const uint64_t limit = num_keys, own = group.lane() + 1;
    const int64_t wanted = entry + origin;
    uint64_t key = 0;
    splits.Visit([&](auto* values) {
      SEGOPS_NO_UNROLL
      for (int shift = (63u - __clzll(limit)) / bits * bits; shift >= 0; shift -= bits) {
        const uint64_t probe = key + (own << shift);
        const bool follows = probe < limit && values[probe] <= wanted;
        key += static_cast<uint64_t>(group.Count(follows)) << shift;
      }
    });
    return key;
  }

  SEGOPS_DEVICE bool Covers(int64_t key, int64_t first, int64_t last) const {
    if (!InRange(key, num_keys)) return false;
    if (is_keyed()) return keys[first] - origin == key && keys[last] - origin == key;
    return last < Begin(key + 1) && Begin(key) <= first;
  }
};

// A row is cut into slices, and a group takes one slice of one run at a time.
struct Sharing {
  LaneGroup group;
  int64_t slices;
  int span = 0;  // For ByKeys: the entries in which a warp looks for runs that begin.
};

// Each way of walking has Warps, and ForEach, which calls visit(run, slice) with the whole warp.

// Visits every run, also the empty ones.
struct ByBounds {
  static constexpr int kRegisters = 0;

  static int64_t Warps(const Runs& runs, const Sharing& sharing) {
    return CeilDiv(runs.num_keys * sharing.slices, sharing.group.per_warp());
  }

  template <class Visitor>
  static SEGOPS_DEVICE void ForEach(const Runs& runs, const Sharing& sharing, int64_t thread,
                                    const Visitor& visit) {
    int64_t key = thread >> sharing.group.log_size, slice = 0;
    if (sharing.slices > 1) key = Divide(key, sharing.slices, &slice);
    visit(key < runs.num_keys ? runs.At(key) : Run(), slice);
  }
};

// Visits the runs of the keys that occur and are in range.
struct ByKeys {
  static constexpr int kLongestSpan = 512, kRegisters = 80;

  // Long enough to give each group several runs, unless that would leave the card idle.
  static int SpanFor(LaneGroup group, int64_t work_in_launch) {
    constexpr int64_t kWarps = 1 << 14;  // About twice what the largest cards hold.
    const int groups = group.per_warp();
    return std::clamp<int64_t>(work_in_launch / kWarps, groups,
                               std::min(32 * groups, kLongestSpan));
  }

  static constexpr int SlicesAWarp(const Sharing& sharing) {
    return std::min<int64_t>(sharing.slices, sharing.group.per_warp());
  }
  static int64_t Warps(const Runs& runs, const Sharing& sharing) {
    return CeilDiv(runs.count, sharing.span) * CeilDiv(sharing.slices, SlicesAWarp(sharing));
  }

  template <class Visitor>
  static SEGOPS_DEVICE void ForEach(const Runs& runs, const Sharing& sharing, int64_t thread,
                                    const Visitor& visit) {
    __shared__ uint16_t starts_in_block[kBlockWarps][kLongestSpan];
    uint16_t* starts = starts_in_block[threadIdx.x / kWarpLanes];
    const int own_slices = SlicesAWarp(sharing);
    int64_t warp = thread / kWarpLanes, part = 0;
    if (sharing.slices > own_slices)
      warp = Divide(warp, CeilDiv(sharing.slices, own_slices), &part);
    const int64_t first = warp * sharing.span;
    const int size = std::clamp<int64_t>(runs.count - first, 0, sharing.span);
    const int found = FindStarts(runs, first, size, starts);

    for (int turn = 0; turn < found * own_slices; turn += sharing.group.per_warp()) {
      const uint32_t task = turn + sharing.group.number_in_warp(), index = task / own_slices;
      const int64_t slice = part * own_slices + (task - index * own_slices);
      Run run;
      if (index < found && slice < sharing.slices) {
        const int64_t begin = first + starts[index], key = runs.keys[begin];
        if (InRange(key - runs.origin, runs.num_keys)) {
          const auto continues = [&](int64_t i) { return runs.keys[i] == key; };
          const int64_t end = index + 1 < found
                                  ? first + starts[index + 1]
                                  : 1 + LastWhere(first + size - 1, runs.count, continues);
          run = {key - runs.origin, begin, end - begin};
        }
      }
      visit(run, slice);
    }
  }

 private:
  static SEGOPS_DEVICE int FindStarts(const Runs& runs, int64_t first, int size, uint16_t* starts) {
    int found = 0;
    for (int base = 0; base < size; base += kWarpLanes) {
      const int own = base + LaneInWarp();
      bool begins = false;
      if (own < size) {
        const int64_t i = first + own, key = runs.keys[i], before = i == 0 ? key : runs.keys[i - 1];
        begins = i == 0 || key != before;
        if (key < before || !InRange(key - runs.origin, runs.num_keys)) Raise(runs.flag);
      }
      const uint32_t beginners = __ballot_sync(kAllLanes, begins);
      if (begins) starts[found + __popc(beginners & ((1u << LaneInWarp()) - 1))] = own;
      found += __popc(beginners);
    }
    __syncwarp();
    return found;
  }
};

}  // namespace segops::gpu
