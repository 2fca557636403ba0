// From bags as users give them to entries in the order of their bags.
#pragma once

#include "cuda/entries.h"
#include "cuda/keys.h"

namespace segops::gpu {

// Bags whose ids must be below `num_rows`. With `segment_ids`, those name each id's bag.
struct BagsInTable {
  std::string_view name;  // If not empty, it starts error messages.
  const Bags& bags;
  int64_t num_rows;
  IndexArray segment_ids = {};
  int64_t num_segments = 0;

  int64_t num_bags() const { return segment_ids.present() ? num_segments : bags.num_bags; }
  bool is_sparse() const { return bags.layout == Bags::Layout::kSparse; }
};

// Names the first list that has a bad value, with one wait for them all.
Status CheckOnHost(Execution& execution, Span<const BagsInTable> lists);

// For kernels that take each entry by itself, and need its bag.
struct BagEntries : SortedEntries {
  static constexpr int kEntriesALane = 4;

  // Entries that are not in order have one of these.
  Integers segment_ids = {};
  TupleKeys coordinates = {};

  static BagEntries Of(Execution& execution, const BagsInTable& list, int* flag);

  int64_t warps() const {
    return std::max(CeilDiv(count, kWarpLanes * kEntriesALane),
                    has_splits() ? CeilDiv(num_keys + 1, kWarpLanes) : 0);
  }

  // Checks the partition, and calls visit(i, place, bag), where `place` is that of entry i's id and
  // weight. The bag of an entry that has none is -1.
  template <class Visitor>
  SEGOPS_DEVICE void ForEach(int64_t thread, const Visitor& visit) const {
    if (has_splits() && thread <= num_keys) {
      const int64_t split = Begin(thread);
      const bool follows = thread == 0 ? split == 0 : split >= Begin(thread - 1);
      if (!follows || (thread == num_keys && split != count)) Raise(flag);
    }
    int64_t bag = 0;
    SEGOPS_NO_UNROLL
    for (int k = 0; k < kEntriesALane; ++k) {
      const int64_t i = WarpStrided<kEntriesALane>::Item(thread, k);
      if (i >= count) return;
      if (segment_ids.element_size != 0) {
        if ((bag = max(segment_ids[i], int64_t{-1})) >= num_keys) bag = -1, Raise(flag);
      } else if (coordinates.depth > 0) {
        bag = coordinates(i);
      } else if (has_splits()) {
        bag = LastWhere(bag, num_keys, [&](int64_t b) { return Begin(b) <= i; });
      } else {
        bag = length == 1 ? i : i / length;
      }
      const int64_t place = order.element_size == 0 ? i : order[i];
      visit(i, place, place < 0 || num_keys == 0 ? -1 : bag);
    }
  }

  // The row of an entry that counts, or else -1.
  SEGOPS_DEVICE int64_t CheckedRow(int64_t place, int64_t bag) const {
    if (bag < 0) return -1;
    const int64_t row = rows[place];
    if (!Keeps(row, place)) return -1;
    return InRange(row, num_rows) ? row : (Raise(flag), -1);
  }
};

// Gives sparse lists splits, and an order. If there are any, every list is checked here, and the
// wait for the verdict also tells whether the sort is needed. Otherwise this launches nothing.
Status PutInOrder(Execution& execution, Span<const BagsInTable> lists,
                  std::vector<BagEntries>* ordered);

}  // namespace segops::gpu
