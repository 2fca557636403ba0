#include "cc/cpu/grouping/first_sight.h"

#include <cstring>

#include "cc/core/checks.h"
#include "cc/cpu/grouping/grouping.h"

namespace segops {
namespace {

// The table and lists for this many keys fit in L2. Beyond it, the sort's threads win.
constexpr int64_t kMostKeys = 1 << 15;
// A quarter full, a table sends few keys past their first place, so that branch is predictable.
constexpr int kSparenessBits = 2;

using Rank = uint16_t;
constexpr Rank kNone = 0xFFFF;

enum class Outcome { kRanked, kBadKey, kCrowded };

// Lists the distinct keys, each entry's rank among them, and in counts[rank] how often it occurs.
Outcome RankByFirstSight(const Keys& keys, int bits, Rank* __restrict table, Rank* __restrict ranks,
                         int64_t* __restrict distinct, Rank* __restrict counts, int64_t* found) {
  const uint64_t mask = (uint64_t{1} << bits) - 1, limit = keys.limit();
  int64_t patience = 4 * keys.size();  // Keys that all collide would take quadratic time.
  *found = 0;
  const bool ranked =
      keys.ForEachBlock(0, keys.size(), [&](int64_t first, const int64_t* block, int64_t size) {
        uint32_t count = *found;
        for (int64_t i = 0; i < size; ++i) {
          const int64_t key = block[i];
          if (__builtin_expect(static_cast<uint64_t>(key) >= limit, 0)) {
            if (key >= 0) return false;
            ranks[first + i] = kNone;
            continue;
          }
          // A new key is listed in advance, so that new and old ones take the same path.
          distinct[count] = key;
          uint64_t place = key * uint64_t{0x9E3779B97F4A7C15} >> (64 - bits);
          uint32_t rank = std::min<uint32_t>(table[place], count);
          while (__builtin_expect(distinct[rank] != key, 0)) {
            if (--patience < 0) return false;
            place = (place + 1) & mask;
            rank = std::min<uint32_t>(table[place], count);
          }
          ranks[first + i] = table[place] = rank;
          ++counts[rank];
          count += rank == count;
        }
        *found = count;
        return true;
      });
  return ranked ? Outcome::kRanked : patience < 0 ? Outcome::kCrowded : Outcome::kBadKey;
}

}  // namespace

Status GroupInAnyOrder(CpuContext& context, const Keys& keys, OwnedPlan* plan,
                       Buffer<int64_t>* distinct, int64_t row_limit) {
  const int64_t size = keys.size();
  if (size == 0 || size > kMostKeys || LooksSorted(keys)) {
    return GroupDistinct(context, keys, plan, distinct, row_limit);
  }
  const int bits = BitsFor(size) + kSparenessBits;
  Buffer<Rank> scratch;
  SEGOPS_TRY(scratch.Allocate(context, 2 * size + (int64_t{1} << bits)));
  SEGOPS_TRY(distinct->Allocate(context, size));
  Rank *ranks = scratch.data(), *counts = ranks + size, *table = counts + size;
  std::fill_n(counts, size, 0);
  std::memset(table, 0xFF, sizeof(Rank) << bits);
  int64_t found;
  const Outcome outcome =
      RankByFirstSight(keys, bits, table, ranks, distinct->data(), counts, &found);
  if (outcome == Outcome::kBadKey) return BadValue();
  if (outcome == Outcome::kCrowded) return GroupDistinct(context, keys, plan, distinct, row_limit);
  distinct->Truncate(found);

  SEGOPS_TRY(plan->own_offsets.Allocate(context, found + 1));
  plan->offsets = plan->own_offsets;
  int64_t* offsets = plan->own_offsets.data();
  int64_t kept = 0;
  for (int64_t rank = 0; rank < found; ++rank) {
    offsets[rank] = kept;
    kept += std::exchange(counts[rank], kept);
  }
  offsets[found] = kept;
  if (found == size) return {};  // Each entry is where it was.

  SEGOPS_TRY(plan->own_rows.Allocate(context, kept));
  int64_t* positions = plan->own_rows.data();
  for (int64_t i = 0; i < size; ++i) {
    if (ranks[i] != kNone) positions[counts[ranks[i]]++] = i;
  }
  if (plan->weights.present()) {
    SEGOPS_TRY(plan->own_weights.Allocate(context, kept, plan->weights.entry_bytes()));
    GatherWeights(plan->weights, positions, kept, plan->own_weights.data());
    plan->weights.data = plan->own_weights.data();
  }
  if (plan->rows.present()) GatherIndices(plan->rows, positions, kept, positions);
  plan->rows = IndexArray::Of(plan->own_rows);
  return {};
}

}  // namespace segops
