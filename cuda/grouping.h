// From a key per entry to SortedEntries. Entries with equal keys keep their order.
#pragma once

#include "cuda/entries.h"
#include "cuda/keys.h"

namespace segops::gpu {

struct Grouping {
  int64_t count;
  int64_t num_keys;
  Integers rows = {};
  int64_t num_rows = count;
  Weights weights = {};
  // Dropped entries sort last, under the key num_keys. Where only bad input drops any, they may lie
  // anywhere, which can save the sort a bit. Either way their rows become -1.
  bool drops = true;

  static Grouping KeepingAll(int64_t count, int64_t num_keys) {
    return {count, num_keys, {}, count, {}, /*drops=*/false};
  }
};

// What the sort takes. A payload is the entry's row, or its position if weights must follow it.
struct KeyedEntries {
  Grouping grouping;
  Integers keys;
  Integers payloads;

  static KeyedEntries Allocate(Execution& execution, const Grouping& grouping);

  // Bad rows become -1, since a payload may have too few bits for them.
  SEGOPS_DEVICE int64_t RowOf(int64_t entry) const {
    const int64_t row = grouping.rows[entry];
    return InRange(row, grouping.num_rows) ? row : -1;
  }
};

template <class Keys>
struct WritePairs {
  Keys keys;
  KeyedEntries out;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const Grouping& grouping = out.grouping;
    const int64_t key = keys(i);
    out.keys.Set(i, key >= 0 ? key : grouping.drops ? grouping.num_keys : 0);
    out.payloads.Set(i, key < 0 ? -1 : grouping.weights.element_size != 0 ? i : out.RowOf(i));
  }
};

template <class Keys>
KeyedEntries KeyEntries(Execution& execution, const Keys& keys, const Grouping& grouping) {
  const KeyedEntries keyed = KeyedEntries::Allocate(execution, grouping);
  LaunchThreads(execution, grouping.count, WritePairs<Keys>{keys, keyed});
  return keyed;
}

SortedEntries Sort(Execution& execution, const KeyedEntries& keyed);

// For keys that usually come in order, as a sparse tensor's do. Asks the device whether they do,
// if the op may wait. The result is the same either way. `disorder` is that answer, if the kernel
// that wrote the keys has found it.
Status SortUnlessInOrder(Execution& execution, const KeyedEntries& keyed, SortedEntries* sorted,
                         int* disorder = nullptr);

SEGOPS_DEVICE void NoteDisorder(int* disorder) {
  if (*disorder == 0) *disorder = 1;  // Reading first spares a store from every other thread.
}

SortedEntries GroupBySegment(Execution& execution, const SegmentEntries& entries,
                             int64_t num_segments, int64_t num_rows);

// The transposed job: rows are the keys, and segments the rows.
SortedEntries GroupByRow(Execution& execution, const SegmentEntries& entries, int64_t num_segments,
                         int64_t num_rows);

// Key k owns entries [offsets[k], offsets[k + 1]).
void FindOffsets(Execution& execution, const SortedEntries& sorted, int64_t* offsets);

// Replaces each key by its place among the distinct keys. The result's num_keys is only a bound.
SortedEntries Rank(Execution& execution, const SortedEntries& sorted);

// Sets ranked->num_keys to the number of distinct keys that were not dropped.
Status CountRanks(Execution& execution, const SortedEntries& sorted, SortedEntries* ranked);

// Writes the distinct keys, in rising order.
void WriteDistinctKeys(Execution& execution, const SortedEntries& sorted,
                       const SortedEntries& ranked, Integers out);

// For entries whose rows are their positions: writes each one's key there, or -1 if it is dropped.
void ScatterKeys(Execution& execution, const SortedEntries& sorted, int64_t* out);

void WriteRows(Execution& execution, const SortedEntries& sorted, int64_t* out);

// Whether sorted entry i is the first of its key.
SEGOPS_DEVICE bool StartsRun(const Integers& keys, int64_t i) {
  return i == 0 || keys[i] != keys[i - 1];
}

}  // namespace segops::gpu
