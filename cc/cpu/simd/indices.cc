#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/indices.cc"
#include "hwy/foreach_target.h"

#include "cc/core/key_hash.h"
#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

using IndexTag = hn::ScalableTag<int64_t>;
constexpr int64_t kIndexLanes = kFullLanes<int64_t>;

// Keys are read in short bursts, too short for the hardware to get ahead of by itself.
constexpr int64_t kStreamAhead = 512;

// Negative exactly when `key` is outside [0, last]. SSE2 has no 64-bit comparison.
template <class V>
HWY_INLINE V OutsideSign(V key, V last) {
  return hn::Or(key, hn::Sub(last, key));
}

HWY_INLINE bool NoneNegative(hn::Vec<IndexTag> signs) {
  return hn::AllFalse(IndexTag(), hn::IsNegative(signs));
}

template <class Index>
void ToInt64As(const Index* from, int64_t count, int64_t* out) {
  const IndexTag d;
  int64_t i = 0;
  HWY_UNROLL(4)
  for (; i + kIndexLanes <= count; i += kIndexLanes) {
    hwy::Prefetch(from + i + kStreamAhead);
    hn::StoreU(LoadAs(d, from + i), d, out + i);
  }
  for (; i < count; ++i) out[i] = from[i];
}

void ToInt64(const IndexArray& array, int64_t begin, int64_t count, int64_t* out) {
  array.Visit([&](auto* values) { ToInt64As(values + begin, count, out); });
}

// Returns how many keys it wrote: whole vectors of them, or none if a tuple may be outside.
template <int64_t kDepth, class Index>
int64_t FlattenVectors(const Index* tuples, int64_t count, Span<const TupleAxis> axes,
                       int64_t* keys) {
  const IndexTag d;
  const hn::Rebind<Index, IndexTag> stored;
  const hn::Repartition<uint32_t, IndexTag> halves;
  hn::Vec<IndexTag> last[kDepth];
  hn::Vec<decltype(halves)> strides[kDepth];
  for (int64_t a = 0; a < kDepth; ++a) {
    // Only AVX-512 multiplies 64-bit lanes.
    if (axes[a].stride != 0 && (axes[a].size | axes[a].stride) >> 32 != 0) return 0;
    last[a] = hn::Set(d, axes[a].size - 1);
    strides[a] = hn::Set(halves, axes[a].stride);
  }
  auto signs = hn::Zero(d);
  int64_t i = 0;
  for (; i + kIndexLanes <= count; i += kIndexLanes, tuples += kIndexLanes * kDepth) {
    for (size_t b = 0; b < kIndexLanes * kDepth; b += kCacheLine / sizeof(Index)) {
      hwy::Prefetch(tuples + kStreamAhead + b);
    }
    hn::Vec<decltype(stored)> columns[kDepth];
    if constexpr (kDepth == 1) columns[0] = hn::LoadU(stored, tuples);
    if constexpr (kDepth == 2) hn::LoadInterleaved2(stored, tuples, columns[0], columns[1]);
    if constexpr (kDepth == 3)
      hn::LoadInterleaved3(stored, tuples, columns[0], columns[1], columns[2]);
    auto key = hn::Zero(d);
    for (int64_t a = 0; a < kDepth; ++a) {
      const auto coordinate = Promote(d, columns[a]);
      signs = hn::Or(signs, OutsideSign(coordinate, last[a]));
      key = hn::Add(key, hn::BitCast(d, hn::MulEven(hn::BitCast(halves, coordinate), strides[a])));
    }
    hn::StoreU(key, d, keys + i);
  }
  return NoneNegative(signs) ? i : 0;
}

// kDepth is 0 where the depth is only known at run time.
template <int64_t kDepth, class Index>
void FlattenAs(const Index* __restrict tuples, int64_t count, Span<const TupleAxis> axes,
               int64_t outside_key, int64_t* __restrict keys) {
  const int64_t depth = kDepth == 0 ? axes.size() : kDepth;
  int64_t i = 0;
  if constexpr (kDepth > 0) i = FlattenVectors<kDepth>(tuples, count, axes, keys);
  for (; i < count; ++i) {
    uint64_t key = 0;
    bool inside = true;
    for (int64_t a = 0; a < depth; ++a) {
      const uint64_t coordinate = static_cast<int64_t>(tuples[i * depth + a]);
      inside &= coordinate < axes[a].size;
      key += coordinate * axes[a].stride;
    }
    keys[i] = inside ? key : outside_key;
  }
}

void Flatten(const IndexArray& tuples, int64_t begin, int64_t count, Span<const TupleAxis> axes,
             int64_t outside_key, int64_t* keys) {
  const int64_t depth = axes.size();
  tuples.Visit([&](auto* values) {
    using Index = std::decay_t<decltype(*values)>;
    const auto flatten = depth == 1   ? &FlattenAs<1, Index>
                         : depth == 2 ? &FlattenAs<2, Index>
                         : depth == 3 ? &FlattenAs<3, Index>
                                      : &FlattenAs<0, Index>;
    flatten(values + begin * depth, count, axes, outside_key, keys);
  });
}

bool AllBelow(const int64_t* keys, int64_t count, int64_t limit) {
  const IndexTag d;
  const auto last = hn::Set(d, limit - 1);
  auto signs = hn::Zero(d);
  int64_t i = 0;
  HWY_UNROLL(4)
  for (; i + kIndexLanes <= count; i += kIndexLanes) {
    signs = hn::Or(signs, OutsideSign(hn::LoadU(d, keys + i), last));
  }
  bool valid = NoneNegative(signs);
  for (; i < count; ++i) valid &= keys[i] >= 0 && keys[i] < limit;
  return valid;
}

// Gathers 64 comparisons into one word, so that the unpredictable loop exit comes once per word.
int64_t FindChanges(const int64_t* keys, int64_t count, int64_t previous, int32_t* changes) {
  const IndexTag d;
  changes[0] = 0;
  int64_t found = keys[0] != previous;
  int64_t i = 1;
  for (; i + 64 <= count; i += 64) {
    uint64_t same = 0;
    HWY_UNROLL(32)
    for (int64_t lane = 0; lane < 64; lane += kIndexLanes) {
      const auto equal = hn::Eq(hn::LoadU(d, keys + i + lane), hn::LoadU(d, keys + i + lane - 1));
      same |= hn::BitsFromMask(d, equal) << lane;
    }
    for (uint64_t bits = ~same; bits != 0; bits &= bits - 1) {
      changes[found++] = i + hwy::Num0BitsBelowLS1Bit_Nonzero64(bits);
    }
  }
  for (; i < count; ++i) {
    changes[found] = i;
    found += keys[i] != keys[i - 1];
  }
  return found;
}

int64_t Pick(const int64_t* keys, int64_t count, int64_t limit, int64_t first, int64_t end,
             int64_t first_position, int64_t* positions, int64_t* picked) {
  int64_t i = 0, found = 0;
  if constexpr (kIndexLanes > 2) {
    const IndexTag d;
    const auto last_valid = hn::Set(d, limit - 1), last = hn::Set(d, end - first - 1);
    auto position = hn::Iota(d, first_position), signs = hn::Zero(d);
    for (; i + kIndexLanes <= count; i += kIndexLanes) {
      hwy::Prefetch(keys + i + kStreamAhead);
      const auto key = hn::LoadU(d, keys + i), own = hn::Sub(key, hn::Set(d, first));
      signs = hn::Or(signs, hn::AndNot(key, hn::Sub(last_valid, key)));
      const auto inside = hn::Not(hn::IsNegative(OutsideSign(own, last)));
      hn::StoreU(hn::Compress(position, inside), d, positions + found);
      found += hn::CompressStore(own, inside, d, picked + found);
      position = hn::Add(position, hn::Set(d, kIndexLanes));
    }
    if (!NoneNegative(signs)) return -1;
  }
#pragma GCC unroll 4
  for (; i < count; ++i) {
    if (keys[i] >= limit) return -1;
    const uint64_t own = static_cast<uint64_t>(keys[i]) - first;
    positions[found] = first_position + i;
    picked[found] = own;
    found += own < static_cast<uint64_t>(end - first);
  }
  return found;
}

template <class Index>
bool LocateAs(const Index* rows, int64_t count, const Table& table, const char** addresses) {
  const IndexTag d;
  const hn::Repartition<uint32_t, IndexTag> halves;
  const uint64_t stride = table.stride();
  const uint64_t num_rows = table.rows;
  const uint64_t start = reinterpret_cast<uintptr_t>(table.data);
  bool valid = true;
  int64_t i = 0;
  if ((num_rows | stride) >> 32 == 0) {  // Only AVX-512 multiplies 64-bit lanes.
    const auto last = hn::Set(d, num_rows - 1);
    const auto strides = hn::Set(halves, stride);
    const auto base = hn::Set(hn::RebindToUnsigned<IndexTag>(), start);
    const hn::Repartition<uint8_t, IndexTag> bytes;
    auto signs = hn::Zero(d);
    HWY_UNROLL(4)
    for (; i + kIndexLanes <= count; i += kIndexLanes) {
      hwy::Prefetch(rows + i + 2 * kStreamAhead);
      const auto row = LoadAs(d, rows + i);
      signs = hn::Or(signs, OutsideSign(row, last));
      const auto address = hn::Add(base, hn::MulEven(hn::BitCast(halves, row), strides));
      hn::StoreU(hn::BitCast(bytes, address), bytes, reinterpret_cast<uint8_t*>(addresses + i));
    }
    valid = NoneNegative(signs);
  }
  for (; i < count; ++i) {
    const uint64_t row = static_cast<int64_t>(rows[i]);
    valid &= row < num_rows;
    addresses[i] = reinterpret_cast<const char*>(start + row * stride);
  }
  return valid;
}

bool LocateRows(const IndexArray& rows, int64_t begin, int64_t count, const Table& table,
                const char** addresses) {
  return rows.Visit([&](auto* ids) { return LocateAs(ids + begin, count, table, addresses); });
}

void ListRows(int64_t begin, int64_t count, const Table& table, const char** addresses) {
  const int64_t stride = table.stride();
  const char* row = table.data + begin * stride;
  for (int64_t i = 0; i < count; ++i, row += stride) addresses[i] = row;
}

void FindParts(const int64_t* __restrict keys, int64_t count, Span<const int64_t> bounds,
               int32_t* __restrict parts, int64_t* counts) {
  std::fill_n(parts, count, 0);
  counts[0] += count;
  for (int64_t part = 1; part < bounds.size() - 1; ++part) {
    const int64_t last_before = bounds[part] - 1;
    int32_t beyond = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int32_t is_beyond = static_cast<uint64_t>(last_before - keys[i]) >> 63;
      parts[i] += is_beyond;
      beyond += is_beyond;
    }
    counts[part - 1] -= beyond;
    counts[part] += beyond;
  }
}

// A plain loop, so that the compiler vectorises the hash that all devices share.
template <class Key>
void HashAs(const Key* __restrict keys, int64_t count, int64_t num_rows,
            std::optional<int64_t> padding_id, int64_t* __restrict rows) {
  const int64_t padding = padding_id.value_or(0), if_padding = padding_id ? -1 : 0;
  for (int64_t i = 0; i < count; ++i) {
    rows[i] = RowOfKey(keys[i], num_rows) | (keys[i] == padding ? if_padding : 0);
  }
}

void Hash(const IndexArray& keys, int64_t begin, int64_t count, int64_t num_rows,
          std::optional<int64_t> padding_id, int64_t* rows) {
  keys.Visit([&](auto* values) { HashAs(values + begin, count, num_rows, padding_id, rows); });
}

constexpr IndexKernels kIndexKernels = {&ToInt64,   &Flatten, &AllBelow,   &FindChanges, &Pick,
                                        &FindParts, &Hash,    &LocateRows, &ListRows};

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

const IndexKernels& IndexKernelsFor(Isa isa) { return *SEGOPS_FOR_ISA(isa, kIndexKernels); }

}  // namespace segops
#endif
