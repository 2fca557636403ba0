// Folds runs of entries with equal keys: the kernel under every reduction.
//
// Work is cut by entries. A thread takes a chunk of consecutive entries and one vector of columns,
// so short rows share a warp, and loads stay in flight from one run to the next. It finishes the
// runs inside its chunk, and leaves the first and the last as partial results. Those form a shorter
// sorted list, which is folded in the same way, in float64, until one chunk holds it. The order of
// operations therefore depends on the input alone, and nothing is atomic.
//
// `Terms` gives what is folded:
//   Value, kWidth, kBatch   the accumulators' type and number, and the entries loaded at a time
//   Locate(rows, addresses), Load(key, row, address, col) -> Raw, Get(raw, i) -> Value
// Load gets rows in range, but keys too only if grouping has checked them.
// `Sink` receives each run that kept an entry and has a key in range: sink(col, values, tally).
#pragma once

#include "cc/core/combiner.h"
#include "cuda/sorted_entries.h"

namespace segops::gpu {

struct Tally {
  int64_t key;
  int64_t count = 0;  // Of the entries kept.
  double mass = 0;    // Of their weights.
};

// The part of the result that one pass covers.
struct Tile {
  int64_t first_col;
  int64_t cols;
  int64_t head_cols;
  int64_t num_keys;  // The rows of the result.

  constexpr int64_t HeadOf(int64_t col) const { return col / head_cols - first_col / head_cols; }
  constexpr int64_t heads() const { return HeadOf(first_col + cols - 1) + 1; }
};

// Two slots per chunk, each with a tile of values and a tally for each of the tile's heads.
template <class Stored>
struct Partials {
  Stored* values = nullptr;  // Null where a single chunk finishes every run.
  Tally* tallies = nullptr;
};

// What one thread keeps while it walks a chunk.
template <Fold kFold, class Value, int kWidth, class Stored, class Sink>
class RunFolder {
 public:
  SEGOPS_DEVICE RunFolder(const Sink& sink, const Tile& tile, Partials<Stored> partials,
                          int64_t chunk, int64_t col, int64_t first_key)
      : sink_(sink), tile_(tile), partials_(partials), chunk_(chunk), col_(col) {
    Open(first_key);
  }

  SEGOPS_DEVICE void MoveTo(int64_t key) {
    if (key == tally.key) return;
    if (in_first_run_ && partials_.values != nullptr) {
      Keep(2 * chunk_);
    } else {
      Finish();
    }
    in_first_run_ = false;
    Open(key);
  }

  SEGOPS_DEVICE void Add(int i, Value value) {
    values_[i] = Apply<kFold, Value>(values_[i], value);
  }

  SEGOPS_DEVICE void End() {
    if (partials_.values == nullptr) return Finish();
    if (in_first_run_) {
      Keep(2 * chunk_);
      Open(tally.key);
    }
    Keep(2 * chunk_ + 1);
  }

  Tally tally;

 private:
  SEGOPS_DEVICE void Open(int64_t key) {
    tally = {key};
    SEGOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) values_[i] = Identity<kFold, Value>();
  }

  SEGOPS_DEVICE void Finish() const {
    if (tally.count > 0 && InRange(tally.key, tile_.num_keys)) sink_(col_, values_, tally);
  }

  SEGOPS_DEVICE void Keep(int64_t slot) const {
    Stored* target = partials_.values + slot * tile_.cols + (col_ - tile_.first_col);
    SEGOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) target[i] = static_cast<Stored>(values_[i]);
    if (tally_offset_ >= 0) partials_.tallies[slot * tile_heads_ + tally_offset_] = tally;
  }

  const Sink& sink_;
  const Tile& tile_;
  const Partials<Stored> partials_;
  const int64_t chunk_;
  const int64_t col_;
  // A head's first thread writes its tally. A tile has few columns.
  const int tile_heads_ = tile_.heads();
  const int tally_offset_ =
      col_ == tile_.first_col || col_ % tile_.head_cols == 0 ? tile_.HeadOf(col_) : -1;
  bool in_first_run_ = true;
  Value values_[kWidth];
};

struct Weighing {
  Combiner combiner = Combiner::kSum;  // Says whether the weights' mass is needed, and which.
  const void* factors = nullptr;       // Multiply the rows in place of the weights.
};

template <Fold kFold, class Terms, class Sink>
struct FoldChunk {
  using Value = typename Terms::Value;
  static constexpr int kWidth = Terms::kWidth, kBatch = Terms::kBatch;
  static constexpr bool kWeighable = std::is_floating_point_v<Value>;

  SortedEntries entries;
  Weighing weighing;
  Terms terms;
  Sink sink;
  Tile tile;
  int64_t chunk_entries;
  Partials<Value> partials;

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    const int64_t lanes = tile.cols / kWidth, chunk = thread / lanes;
    const int64_t col = tile.first_col + (thread - chunk * lanes) * kWidth;
    const int64_t begin = chunk * chunk_entries;
    const int64_t end = std::min(begin + chunk_entries, entries.count);
    const auto weight_of = [this, head = col / tile.head_cols](const void* weights, int64_t entry) {
      return static_cast<const Value*>(weights)[entry * entries.weights.heads + head];
    };
    const bool needs_mass = kWeighable && kFold == Fold::kAdd && Divides(weighing.combiner);

    RunFolder<kFold, Value, kWidth, Value, Sink> run(sink, tile, partials, chunk, col,
                                                     entries.keys[begin]);
    bool bad = IsBadKey(run.tally.key, begin == 0 ? 0 : entries.keys[begin - 1]);
    for (int64_t first = begin; first < end; first += kBatch) {
      const int count = std::min(end - first, int64_t{kBatch});
      int64_t keys[kBatch], rows[kBatch];
      Value factors[kBatch];
      const auto read_entries = [&](auto position) {
        entries.keys.Gather(position, keys);
        entries.rows.Gather(position, rows);
        SEGOPS_UNROLL
        for (int j = 0; j < kBatch; ++j) factors[j] = 1;
        if (kWeighable && weighing.factors != nullptr) {
          SEGOPS_UNROLL
          for (int j = 0; j < kBatch; ++j) factors[j] = weight_of(weighing.factors, position(j));
        }
      };
      if (count == kBatch) {
        read_entries([&](int j) { return first + j; });
      } else {  // Repeats the last entry, which then starts no run.
        read_entries([&](int j) { return first + std::min(j, count - 1); });
      }
      const char* addresses[kBatch] = {};
      terms.Locate(rows, addresses);

      // Every load is issued before the first is used.
      bool kept[kBatch], continues_run = true;
      typename Terms::Raw loaded[kBatch] = {};
      SEGOPS_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        kept[j] = (j < count) & InRange(rows[j], entries.num_rows);
        continues_run &= kept[j] & (keys[j] == run.tally.key);
        if (kept[j]) loaded[j] = terms.Load(keys[j], rows[j], addresses[j], col);
      }

      const auto add = [&](int j) {
        ++run.tally.count;
        SEGOPS_UNROLL
        for (int i = 0; i < kWidth; ++i) run.Add(i, terms.Get(loaded[j], i) * factors[j]);
      };
      const auto weigh = [&](int j) {
        run.tally.mass += EntryMass(weighing.combiner, weight_of(entries.weights.data, first + j));
      };
      if (continues_run) {  // Most batches, which then take a fraction of the instructions.
        SEGOPS_UNROLL
        for (int j = 0; j < kBatch; ++j) add(j);
        if (needs_mass) {
          SEGOPS_UNROLL
          for (int j = 0; j < kBatch; ++j) weigh(j);
        }
        continue;
      }
      SEGOPS_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        if (keys[j] != run.tally.key) {
          bad |= IsBadKey(keys[j], run.tally.key);
          run.MoveTo(keys[j]);
        }
        if (kept[j]) add(j);
        if (kept[j] && needs_mass) weigh(j);
        bad |= !kept[j] & (j < count);
      }
    }
    run.End();
    if (bad && entries.flag != nullptr) *entries.flag = 1;
  }

  SEGOPS_DEVICE bool IsBadKey(int64_t key, int64_t previous) const {
    return key < previous || !InRange(key, entries.num_keys);
  }
};

// Each level of partial results is 1/32 as long as the one before.
constexpr int64_t kMergedSlots = 64;

template <Fold kFold, class Stored, class Sink>
struct MergePartials {
  using Wide = std::conditional_t<std::is_floating_point_v<Stored>, double, Stored>;
  static constexpr int kBatch = 4;

  Partials<Stored> input;
  int64_t slots;
  Sink sink;
  Tile tile;
  Partials<Stored> output;

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    const int64_t chunk = thread / tile.cols, offset = thread - chunk * tile.cols;
    const int64_t col = tile.first_col + offset, heads = tile.heads();
    const Tally* tallies = input.tallies + tile.HeadOf(col);
    const int64_t begin = chunk * kMergedSlots, end = std::min(begin + kMergedSlots, slots);
    RunFolder<kFold, Wide, 1, Stored, Sink> run(sink, tile, output, chunk, col,
                                                tallies[begin * heads].key);
    for (int64_t first = begin; first < end; first += kBatch) {
      Tally batch[kBatch];
      Stored values[kBatch];
      SEGOPS_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        const int64_t slot = std::min(first + j, end - 1);
        batch[j] = tallies[slot * heads];
        values[j] = input.values[slot * tile.cols + offset];
      }
      SEGOPS_UNROLL
      for (int j = 0; j < kBatch; ++j) {
        if (first + j >= end) continue;
        run.MoveTo(batch[j].key);
        run.tally.count += batch[j].count;
        run.tally.mass += batch[j].mass;
        run.Add(0, values[j]);
      }
    }
    run.End();
  }
};

// How a fold is cut, from its sizes alone, so that every card gives the same bits.
struct FoldShape {
  // A few times what the largest cards hold at once.
  static constexpr int64_t kThreads = 1 << 19;
  // A chunk is summed in the compute type, so the longest also bounds the rounding error.
  static constexpr int64_t kShortestChunk = 16, kLongestChunk = 256;
  static constexpr int64_t kFewestLanes = 64;

  int64_t chunk_entries;
  int64_t chunks;
  int64_t tile_lanes;  // Longer rows take several passes, so that scratch does not grow with them.

  static constexpr FoldShape For(int64_t entries, int64_t lanes) {
    const int64_t wanted = CeilDiv(entries, CeilDiv(kThreads, lanes));
    const int64_t chunk_entries = std::clamp(CeilDiv(wanted, 8) * 8, kShortestChunk, kLongestChunk);
    const int64_t chunks = CeilDiv(entries, chunk_entries);
    return {chunk_entries, chunks, std::min(lanes, std::max(kFewestLanes, 2 * kThreads / chunks))};
  }
};

// Terms::kWidth must divide the columns of a head.
template <Fold kFold, class Terms, class Sink>
void FoldRuns(Execution& execution, const SortedEntries& entries, int64_t cols, const Terms& terms,
              const Sink& sink, Weighing weighing = {}) {
  using Value = typename Terms::Value;
  if (entries.count == 0 || cols == 0) return;
  if (weighing.factors == nullptr) weighing.factors = entries.weights.data;
  const FoldShape shape = FoldShape::For(entries.count, cols / Terms::kWidth);
  const int64_t tile_cols = shape.tile_lanes * Terms::kWidth;
  const int64_t head_cols = cols / entries.weights.heads;
  const int64_t tile_heads = std::min(entries.weights.heads, tile_cols / head_cols + 2);

  // Levels take turns in two blocks.
  const auto allocate = [&](int64_t chunks) -> Partials<Value> {
    if (chunks == 1) return {};
    return {execution.Scratch<Value>(2 * chunks * tile_cols),
            execution.Scratch<Tally>(2 * chunks * tile_heads)};
  };
  const Partials<Value> blocks[] = {allocate(shape.chunks),
                                    allocate(CeilDiv(2 * shape.chunks, kMergedSlots))};

  for (int64_t first_col = 0; first_col < cols; first_col += tile_cols) {
    const Tile tile{first_col, std::min(tile_cols, cols - first_col), head_cols, entries.num_keys};
    execution.Launch(shape.chunks * (tile.cols / Terms::kWidth),
                     FoldChunk<kFold, Terms, Sink>{entries, weighing, terms, sink, tile,
                                                   shape.chunk_entries, blocks[0]});
    for (int64_t chunks = shape.chunks, level = 0; chunks > 1; level ^= 1) {
      const int64_t slots = 2 * chunks;
      chunks = CeilDiv(slots, kMergedSlots);
      const Partials<Value> output = chunks > 1 ? blocks[level ^ 1] : Partials<Value>();
      execution.Launch(chunks * tile.cols,
                       MergePartials<kFold, Value, Sink>{blocks[level], slots, sink, tile, output});
    }
  }
}

}  // namespace segops::gpu
