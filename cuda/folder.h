// How a group of lanes folds entries and windows into a slice of a row. fold.h has the plan.
//
// The lanes first read an entry each, and leave its row's address in shared memory, so an id is
// loaded and checked once. Then each lane takes one vector of every row.
//
// `Terms` gives what is folded:
//   Value, kWidth, kBatch   the accumulators' type and number, and the rows loaded at a time
//   Load(key, address, col) -> Raw, Get(raw, i) -> Value
//   kElementBytes           of a row, or 0 if Load cannot be given a row of zeros
#pragma once

#include "cc/core/combiner.h"
#include "cuda/entries.h"

namespace segops::gpu {

struct Tally {
  double mass = 0;  // Of the weights of the entries kept, or their number if they have none.
  bool kept_any = false;
};

// The results of all levels' windows lie one after another, and so do the counts of their parts.
struct Windows {
  static constexpr int kLogFanIn = 5, kFanIn = 1 << kLogFanIn;

  int log_size = 7;
  int64_t count = 0;  // In the first level.
  void* values = nullptr;
  Tally* tallies = nullptr;        // For each slice.
  uint32_t* parts_done = nullptr;  // For each slice, from the second level on.
};

// The columns that a lane takes.
struct Slice {
  int64_t number;
  int64_t col;
  bool is_used;
};

// As long as a slice.
static __device__ const uint4 kZeros[kWarpLanes] = {};

struct FoldInput {
  SortedEntries entries;
  TableRows table;
  int64_t cols;
  Combiner combiner = Combiner::kSum;  // Says whether the weights' mass is needed, and which.
  const void* factors = nullptr;       // Multiply the rows in place of the weights.
  bool takes_whole_rows = false;       // The sink is called with slice 0 alone, and walks them all.

  // Set by PlanFold.
  Sharing sharing = {};
  int64_t slices = 0, head_slices = 0, head_cols = 0;
  bool filters = false, tallies = false;
  bool is_plain = false;  // It has neither of those, no order, no shards and one head.
  Windows windows = {};

  template <int kWidth>
  SEGOPS_DEVICE Slice SliceAt(int64_t number) const {
    const int own = sharing.group.lane() * kWidth;
    if (number == 0) return {0, own, own < head_cols};
    int64_t within;
    const int64_t head = Divide(number, head_slices, &within);
    const int64_t in_head = (within << sharing.group.log_size) * kWidth;
    return {number, head * head_cols + in_head + own, in_head + own < head_cols};
  }
};

template <class Terms>
struct FoldJob : FoldInput {
  Terms terms;
};

// What one lane has folded so far.
template <Fold kFold, class Terms>
class Folder {
 public:
  using Value = typename Terms::Value;
  static constexpr int kWidth = Terms::kWidth, kBatch = Terms::kBatch;
  struct alignas(std::min<int>(kVectorBytes, kWidth * sizeof(Value))) Values {
    Value at[kWidth];
  };

  SEGOPS_DEVICE Folder(const FoldJob<Terms>& job, int64_t key, const Slice& slice)
      : slice(slice), job_(job), key_(key) {
    Reset();
  }

  SEGOPS_DEVICE void Reset() {
    tally = {};
    SEGOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) values.at[i] = Identity<kFold, Value>();
  }

  template <bool kMayBePlain = true>
  SEGOPS_DEVICE void AddEntries(int64_t first, int count) {
    __shared__ Batch in_block[kBlockThreads * kStagedByALane / kBatch];
    const LaneGroup group = job_.sharing.group;
    const int room = kStagedByALane << group.log_size;
    Batch* const own = in_block + (threadIdx.x - group.lane()) * (kStagedByALane / kBatch);
    do {
      const uint32_t size = min(count, room), padded = (size + kBatch - 1) / kBatch * kBatch;
      if (kMayBePlain && job_.is_plain) {
        Stage<true>(first, size, padded, own);
      } else {
        Stage<false>(first, size, padded, own);
      }
      __syncwarp();
      const Batch* const end = own + (slice.is_used ? padded / kBatch : 0);
      SEGOPS_NO_UNROLL
      for (const Batch* batch = own; batch != end; ++batch) AddBatch(*batch);
      __syncwarp();
      first += size, count -= size;
    } while (AnyLane(count > 0));
  }

  SEGOPS_DEVICE void AddWindows(int64_t begin, int64_t end) {
    const Windows& windows = job_.windows;
    if (slice.is_used) {
#pragma unroll 4
      for (int64_t w = begin; w < end; ++w) {
        const Values more = LoadPastCache(WindowValues(w));
        SEGOPS_UNROLL
        for (int i = 0; i < kWidth; ++i) Add(i, more.at[i]);
      }
    }
    if (!job_.tallies) return;
    const LaneGroup group = job_.sharing.group;
    SEGOPS_NO_UNROLL
    for (int64_t w = begin + group.lane(); w < end; w += group.size()) {
      const Tally more = LoadPastCache(&windows.tallies[w * job_.slices + slice.number]);
      tally = {tally.mass + more.mass, static_cast<bool>(tally.kept_any | more.kept_any)};
    }
  }

  // Takes the entries before the first whole window and after the last, then the largest windows.
  SEGOPS_DEVICE void AddLongRun(const Run& run) {
    int64_t low, high;
    const auto find_windows = [&] {
      const int log_size = job_.windows.log_size;
      low = -(-run.begin >> log_size), high = (run.begin + run.size) >> log_size;
      return log_size;
    };
    SEGOPS_NO_UNROLL
    for (int side = 0; side < 2; ++side) {
      const int log_size = find_windows();  // Anew each time, which frees registers in between.
      const int64_t end = run.begin + run.size;
      const int64_t first = side == 0 ? run.begin : low < high ? high << log_size : end;
      AddEntries<false>(first, (side == 0 && low < high ? low << log_size : end) - first);
    }
    find_windows();
    for (int64_t level = 0, in_level = job_.windows.count; low < high;) {
      const int64_t next_low = -(-low >> Windows::kLogFanIn),
                    next_high = high >> Windows::kLogFanIn;
      const bool is_top = next_low >= next_high;
      SEGOPS_NO_UNROLL
      for (int side = 0; side < 2 - is_top; ++side) {
        AddWindows(level + (side == 0 ? low : next_high * Windows::kFanIn),
                   level + (side == 1 || is_top ? high : next_low * Windows::kFanIn));
      }
      low = next_low, high = next_high, level += in_level, in_level /= Windows::kFanIn;
    }
  }

  // Until then, each lane has tallied only the entries that it read.
  SEGOPS_DEVICE void ShareTally() {
    const LaneGroup group = job_.sharing.group;
    tally = {group.Sum(tally.mass), group.Count(tally.kept_any) > 0};
  }

  SEGOPS_DEVICE void StoreAsWindow(int64_t window) const {
    if (slice.is_used) *WindowValues(window) = values;
    if (job_.tallies && job_.sharing.group.lane() == 0) {
      job_.windows.tallies[window * job_.slices + slice.number] = tally;
    }
  }

  const Slice slice;
  Values values;
  Tally tally;

 private:
  static constexpr bool kWeighable = std::is_floating_point_v<Value>;
  static constexpr int kStagedByALane = 8;
  static_assert(kStagedByALane % kBatch == 0);

  using Factor = std::conditional_t<kWeighable, Value, int>;

  // A skipped entry of a sum reads zeros, which spares each load a test.
  static constexpr bool kReadsZeros = kFold == Fold::kAdd && Terms::kElementBytes > 0;

  struct Entry {
    const char* row;
    Factor factor;
  };
  struct alignas(kVectorBytes) Batch {
    const char* rows[kBatch];
    Factor factors[kBatch];
  };

  // The row of an entry that is skipped.
  SEGOPS_DEVICE const char* Padding() const {
    if (!kReadsZeros) return nullptr;
    const int64_t first_col = slice.col - job_.sharing.group.lane() * kWidth;
    return reinterpret_cast<const char*>(kZeros) - first_col * Terms::kElementBytes;
  }

  template <bool kIsPlain>
  SEGOPS_DEVICE void Stage(int64_t first, uint32_t size, uint32_t padded, Batch* batches) {
    const LaneGroup group = job_.sharing.group;
    const char* const padding = Padding();
    SEGOPS_NO_UNROLL
    for (uint32_t i = group.lane(); i < padded; i += group.size()) {
      Entry entry{padding, 0};
      if (i < size) Read<kIsPlain>(first + i, &entry);
      batches[i / kBatch].rows[i % kBatch] = entry.row;
      batches[i / kBatch].factors[i % kBatch] = entry.factor;
    }
  }

  template <bool kIsPlain>
  SEGOPS_DEVICE void Read(int64_t place, Entry* entry) {
    const SortedEntries& entries = job_.entries;
    if (!kIsPlain && entries.order.element_size != 0) {
      if (!InRange(place = entries.order[place], entries.count)) return Raise(entries.flag);
    }
    const int64_t row = entries.rows[place];
    if (!kIsPlain && job_.filters && !entries.Keeps(row, place)) return;
    if (!InRange(row, entries.num_rows)) return Raise(entries.flag);
    const auto weight = [&](const void* weights) {
      const Factor* all = InGlobalMemory(static_cast<const Factor*>(weights));
      if (kIsPlain || entries.weights.heads == 1) return all[place];
      return all[place * entries.weights.heads + slice.number / job_.head_slices];
    };
    if (!kIsPlain && job_.tallies) {
      const bool weighs = kWeighable && entries.weights.data != nullptr;
      tally = {tally.mass + (weighs ? EntryMass(job_.combiner, weight(entries.weights.data)) : 1),
               true};
    }
    entry->row = kIsPlain ? job_.table.InOnlyShard(row) : job_.table[row];
    entry->factor = kWeighable && job_.factors != nullptr ? weight(job_.factors) : 1;
  }

  // Every load is issued before the first is used.
  SEGOPS_DEVICE void AddBatch(const Batch batch) {
    const auto counts = [&](int j) { return kReadsZeros || batch.rows[j] != nullptr; };
    typename Terms::Raw loaded[kBatch] = {};
    SEGOPS_UNROLL
    for (int j = 0; j < kBatch; ++j) {
      if (counts(j)) loaded[j] = job_.terms.Load(key_, batch.rows[j], slice.col);
    }
    SEGOPS_UNROLL
    for (int j = 0; j < kBatch; ++j) {
      if (!counts(j)) continue;
      SEGOPS_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        const Value term = job_.terms.Get(loaded[j], i);
        Add(i, kWeighable ? term * batch.factors[j] : term);
      }
    }
  }

  SEGOPS_DEVICE void Add(int i, Value value) {
    values.at[i] = Apply<kFold, Value>(values.at[i], value);
  }

  SEGOPS_DEVICE Values* WindowValues(int64_t window) const {
    Value* first = static_cast<Value*>(job_.windows.values) + window * job_.cols + slice.col;
    return InGlobalMemory(reinterpret_cast<Values*>(first));
  }

  const FoldJob<Terms>& job_;
  const int64_t key_;
};

// For a sink. The result has the whole run's tally, in every lane.
template <Fold kFold, class Terms>
SEGOPS_DEVICE Folder<kFold, Terms> FoldRun(const FoldJob<Terms>& job, const Run& run,
                                           int64_t slice) {
  Folder<kFold, Terms> folder(job, run.key, job.template SliceAt<Terms::kWidth>(slice));
  if (AnyLane(run.size >> job.windows.log_size != 0)) {
    folder.AddLongRun(run);
  } else {
    folder.AddEntries(run.begin, run.size);
  }
  if (job.tallies) {
    folder.ShareTally();
  } else {
    folder.tally = {static_cast<double>(run.size), run.size > 0};
  }
  return folder;
}

}  // namespace segops::gpu
