#include "cuda/grouping.h"

namespace segops::gpu {
namespace {

// Sorting this many pairs should take about as long as a round trip to the host.
constexpr int64_t kEntriesWorthAWait = 1 << 20;

struct FollowPositions {
  KeyedEntries keyed;
  Integers positions;  // Become rows.
  void* weights;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const int64_t entry = positions[i];
    if (entry < 0) return;
    positions.Set(i, keyed.RowOf(entry));
    const Weights& source = keyed.grouping.weights;
    const int64_t words = source.heads * source.element_size / 4;
    for (int64_t w = 0; w < words; ++w) {
      static_cast<uint32_t*>(weights)[i * words + w] =
          static_cast<const uint32_t*>(source.data)[entry * words + w];
    }
  }
};

struct FindDisorder {
  Integers keys;
  int* found;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    // Reading first spares unordered input a store from every other thread.
    if (keys[i] > keys[i + 1] && *found == 0) *found = 1;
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

struct WriteKeysToRows {
  SortedEntries sorted;
  int64_t* out;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    if (const int64_t row = sorted.rows[i]; row >= 0) out[row] = sorted.keys[i];
  }
};

// `keys` and `payloads` are those of `keyed`, in order.
SortedEntries AttachWeights(Execution& execution, const KeyedEntries& keyed, Integers keys,
                            Integers payloads) {
  const Grouping& grouping = keyed.grouping;
  Weights weights = grouping.weights;
  if (weights.present()) {
    void* moved = execution.Scratch(grouping.count, weights.heads * weights.element_size);
    execution.Launch(grouping.count, FollowPositions{keyed, payloads, moved});
    weights.data = moved;
  }
  return {grouping.count, keys, grouping.num_keys, payloads, grouping.num_rows, weights};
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
  return AttachWeights(execution, keyed, sorted.keys, sorted.payloads);
}

Status SortUnlessInOrder(Execution& execution, const KeyedEntries& keyed, SortedEntries* sorted) {
  const int64_t count = keyed.grouping.count;
  bool in_order = false;
  if (count >= kEntriesWorthAWait && execution.may_wait() && KeyBits(keyed.grouping) > 0) {
    int* found = execution.Scratch<int>(1);
    execution.SetBytes(found, 0, sizeof(int));
    execution.Launch(count - 1, FindDisorder{keyed.keys, found});
    const int* disorder;
    SEGOPS_TRY(execution.Fetch(found, 1, &disorder));
    in_order = *disorder == 0;
  }
  *sorted = in_order ? AttachWeights(execution, keyed, keyed.keys, keyed.payloads)
                     : Sort(execution, keyed);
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

const int64_t* FindOffsets(Execution& execution, const SortedEntries& sorted) {
  int64_t* offsets = execution.Scratch<int64_t>(sorted.num_keys + 1);
  execution.Launch(sorted.num_keys + 1, SearchForKeys{sorted, offsets});
  return offsets;
}

SortedEntries Rank(Execution& execution, const SortedEntries& sorted) {
  SortedEntries ranked = sorted;
  ranked.num_keys = sorted.count;
  ranked.keys = Integers::Allocate(execution, sorted.count, sorted.count);
  if (sorted.count == 0) return ranked;
  execution.Launch(sorted.count, MarkChanges{sorted.keys, ranked.keys});
  execution.WithWorkspace([&](Workspace* workspace) {
    return PrefixSum(execution.stream(), ranked.keys.data, sorted.count, ranked.keys.element_size,
                     workspace);
  });
  return ranked;
}

Status CountRanks(Execution& execution, const SortedEntries& sorted, SortedEntries* ranked) {
  if (sorted.count == 0) return {};
  int64_t* on_device = execution.Scratch<int64_t>(1);
  execution.Launch(1, CountKept{sorted, ranked->keys, on_device});
  const int64_t* count;
  SEGOPS_TRY(execution.Fetch(on_device, 1, &count));
  ranked->num_keys = *count;
  return {};
}

void WriteDistinctKeys(Execution& execution, const SortedEntries& sorted,
                       const SortedEntries& ranked, Integers out) {
  execution.Launch(sorted.count, WriteFirstKeys{sorted.keys, ranked, out});
}

void ScatterKeys(Execution& execution, const SortedEntries& sorted, int64_t* out) {
  execution.SetBytes(out, 0xFF, sorted.count * sizeof(int64_t));
  execution.Launch(sorted.count, WriteKeysToRows{sorted, out});
}

}  // namespace segops::gpu
