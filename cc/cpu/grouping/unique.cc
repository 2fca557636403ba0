#include "cc/cpu/grouping/unique.h"

#include <random>

#include "cc/cpu/runtime/buffer.h"

namespace segops {
namespace {

// Random, so that no input can be built to collide. The result does not depend on it.
uint64_t HashSeed() {
  static const uint64_t seed = uint64_t{std::random_device()()} << 32 | std::random_device()();
  return seed;
}

// An open hash table of positions in `distinct`, at most half full.
template <class Value, class Position>
Status List(CpuContext& context, const Value* values, int64_t size, Position* positions,
            FunctionRef<Status(int64_t, void**)> allocate) {
  constexpr int64_t kPrefetchDistance = 16;
  const int bits = BitsFor(size) + 1;
  Buffer<Position> own_slots;
  Buffer<Value> own_distinct;
  SEGOPS_TRY(own_slots.Allocate(context, int64_t{1} << bits));
  SEGOPS_TRY(own_distinct.Allocate(context, size));
  Position* __restrict slots = own_slots.data();
  Value* __restrict distinct = own_distinct.data();
  std::fill_n(slots, own_slots.size(), -1);
  const auto hash = [seed = HashSeed(), bits](uint64_t value) {
    const __uint128_t product = __uint128_t{value ^ seed} * 0x9E3779B97F4A7C15;
    return (static_cast<uint64_t>(product >> 64 ^ product) * 0xD6E8FEB86659FD93) >> (64 - bits);
  };

  int64_t count = 0;
  for (int64_t i = 0, mask = own_slots.size() - 1; i < size; ++i) {
    __builtin_prefetch(slots + hash(values[std::min(i + kPrefetchDistance, size - 1)]));
    int64_t slot = hash(values[i]);
    while (slots[slot] >= 0 && distinct[slots[slot]] != values[i]) slot = (slot + 1) & mask;
    if (slots[slot] < 0) {
      distinct[count] = values[i];
      slots[slot] = count++;
    }
    positions[i] = slots[slot];
  }
  void* out;
  SEGOPS_TRY(allocate(count, &out));
  std::copy_n(distinct, count, static_cast<Value*>(out));
  return {};
}

}  // namespace

Status ListInOrderOfAppearance(CpuContext& context, const IndexArray& values, void* positions,
                               int position_size, FunctionRef<Status(int64_t, void**)> allocate) {
  return values.Visit([&](auto* data) {
    return position_size == 8
               ? List(context, data, values.size, static_cast<int64_t*>(positions), allocate)
               : List(context, data, values.size, static_cast<int32_t*>(positions), allocate);
  });
}

}  // namespace segops
