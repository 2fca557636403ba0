#include <utility>

#include "cuda/grouping.h"

namespace segops::gpu {
namespace {

struct FindDisorder {
  Integers keys;
  int* found;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    if (keys[i] > keys[i + 1]) NoteDisorder(found);
  }
};

struct SearchForKeys {
  SortedEntries sorted;
  int64_t* offsets;

  SEGOPS_DEVICE void operator()(int64_t key) const {
    offsets[key] = 1 + LastWhere(-1, sorted.count, [&](int64_t i) { return sorted.keys[i] < key; });
  }
};

struct MarkChanges {
  Integers keys;
  Integers marks;

  SEGOPS_DEVICE void operator()(int64_t i) const { marks.Set(i, i > 0 && StartsRun(keys, i)); }
};

struct CountKept {
  SortedEntries sorted;
  Integers ranks;
  int64_t* count;

  SEGOPS_DEVICE void operator()(int64_t) const {
    const int64_t last = sorted.count - 1;
    *count = ranks[last] + (sorted.keys[last] < sorted.num_keys);
  }
};

struct WriteFirstKeys {
  Integers keys;
  SortedEntries ranked;
  Integers out;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const int64_t rank = ranked.keys[i];
    if (rank < ranked.num_keys && StartsRun(keys, i)) out.Set(rank, keys[i]);
  }
};

struct CopyIntegers {
  Integers values;
  int64_t* out;

  SEGOPS_DEVICE void operator()(int64_t i) const { out[i] = values[i]; }
};

struct WriteKeysToRows {
  SortedEntries sorted;
  int64_t* out;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    if (const int64_t row = sorted.rows[i]; row >= 0) out[row] = sorted.keys[i];
  }
};

SortedEntries AsEntries(const Grouping& grouping, Integers keys, Integers payloads) {
  SortedEntries entries{
      {grouping.count, grouping.num_keys, keys}, payloads, grouping.num_rows, grouping.weights};
  if (grouping.weights.present()) entries.order = std::exchange(entries.rows, grouping.rows);
  return entries;
}

int KeyBits(const Grouping& grouping) {
  const int64_t highest = grouping.num_keys - !grouping.drops;
  return highest <= 0 ? 0 : 64 - __builtin_clzll(highest);
}

}  // namespace

KeyedEntries KeyedEntries::Allocate(Execution& execution, const Grouping& grouping) {
  const int64_t highest = std::max({grouping.count, grouping.num_keys, grouping.num_rows});
  return {grouping, Integers::Allocate(execution, grouping.count, highest),
          Integers::Allocate(execution, grouping.count, highest)};
}

SortedEntries Sort(Execution& execution, const KeyedEntries& keyed) {
  const int64_t count = keyed.grouping.count;
  const int bits = KeyBits(keyed.grouping);
  const bool in_order = count <= 1 || bits == 0;
  const KeyedEntries sorted = in_order ? keyed : KeyedEntries::Allocate(execution, keyed.grouping);
  if (!in_order) {
    execution.WithWorkspace([&](Workspace* workspace) {
      return SortPairs(execution.stream(), {keyed.keys.data, keyed.payloads.data},
                       {sorted.keys.data, sorted.payloads.data}, count, keyed.keys.element_size,
                       bits, workspace);
    });
  }
  return AsEntries(keyed.grouping, sorted.keys, sorted.payloads);
}

Status SortUnlessInOrder(Execution& execution, const KeyedEntries& keyed, SortedEntries* sorted,
                         int* disorder) {
  const int64_t count = keyed.grouping.count;
  bool in_order = false;
  if (count > 1 && execution.may_wait() && KeyBits(keyed.grouping) > 0) {
    if (disorder == nullptr) {
      disorder = execution.Zeros<int>(1);
      LaunchThreads(execution, count - 1, FindDisorder{keyed.keys, disorder});
    }
    const int* found;
    SEGOPS_TRY(execution.Fetch(disorder, 1, &found));
    in_order = *found == 0;
  }
  *sorted =
      in_order ? AsEntries(keyed.grouping, keyed.keys, keyed.payloads) : Sort(execution, keyed);
  return {};
}

SortedEntries GroupBySegment(Execution& execution, const SegmentEntries& entries,
                             int64_t num_segments, int64_t num_rows) {
  const EntryKeys keys = EntryKeys::Of(execution, entries, num_segments, num_rows);
  const Grouping grouping{entries.segment_ids.size, num_segments, keys.rows, num_rows,
                          entries.weights};
  return Sort(execution, KeyEntries(execution, keys, grouping));
}

SortedEntries GroupByRow(Execution& execution, const SegmentEntries& entries, int64_t num_segments,
                         int64_t num_rows) {
  EntryKeys keys = EntryKeys::Of(execution, entries, num_segments, num_rows);
  keys.transposed = true;
  const Grouping grouping{entries.segment_ids.size, num_rows, keys.segment_ids, num_segments,
                          entries.weights};
  return Sort(execution, KeyEntries(execution, keys, grouping));
}

void FindOffsets(Execution& execution, const SortedEntries& sorted, int64_t* offsets) {
  LaunchThreads(execution, sorted.num_keys + 1, SearchForKeys{sorted, offsets});
}

SortedEntries Rank(Execution& execution, const SortedEntries& sorted) {
  SortedEntries ranked = sorted;
  ranked.num_keys = sorted.count;
  ranked.keys = Integers::Allocate(execution, sorted.count, sorted.count);
  if (sorted.count == 0) return ranked;
  LaunchThreads(execution, sorted.count, MarkChanges{sorted.keys, ranked.keys});
  execution.WithWorkspace([&](Workspace* workspace) {
    return PrefixSum(execution.stream(), ranked.keys.data, sorted.count, ranked.keys.element_size,
                     workspace);
  });
  return ranked;
}

Status CountRanks(Execution& execution, const SortedEntries& sorted, SortedEntries* ranked) {
  if (sorted.count == 0) return {};
  int64_t* on_device = execution.Zeros<int64_t>(1);
  LaunchThreads(execution, 1, CountKept{sorted, ranked->keys, on_device});
  const int64_t* count;
  SEGOPS_TRY(execution.Fetch(on_device, 1, &count));
  ranked->num_keys = *count;
  return {};
}

void WriteDistinctKeys(Execution& execution, const SortedEntries& sorted,
                       const SortedEntries& ranked, Integers out) {
  LaunchThreads(execution, sorted.count, WriteFirstKeys{sorted.keys, ranked, out});
}

void WriteRows(Execution& execution, const SortedEntries& sorted, int64_t* out) {
  LaunchThreads(execution, sorted.count, CopyIntegers{sorted.rows, out});
}

void ScatterKeys(Execution& execution, const SortedEntries& sorted, int64_t* out) {
  execution.SetBytes(out, 0xFF, sorted.count * sizeof(int64_t));
  LaunchThreads(execution, sorted.count, WriteKeysToRows{sorted, out});
}

}  // namespace segops::gpu
