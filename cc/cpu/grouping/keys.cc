#include "cc/cpu/grouping/keys.h"

namespace segops {

const int64_t* ArrayKeys::Read(int64_t begin, int64_t count, int64_t* block) const {
  const auto widened = [&](const IndexArray& array, int64_t* room) -> const int64_t* {
    if (array.element_size == 8) return static_cast<const int64_t*>(array.data) + begin;
    kernels_.to_int64(array, begin, count, room);
    return room;
  };
  const int64_t* keys = widened(array_, block);
  if (!mask_.present()) return keys;

  KeyBlock mask_block;
  const int64_t* mask = widened(mask_, mask_block);
  if (kernels_.all_below(mask, count, TupleKeys::kError) &&
      kernels_.all_below(keys, count, limit())) {
    return keys;
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t unmasked = keys[i] < 0 ? TupleKeys::kError : keys[i];
    block[i] = unmasked | (mask[i] >> 63);
  }
  return block;
}

const int64_t* TupleKeys::Read(int64_t begin, int64_t count, int64_t* block) const {
  kernels_.flatten(indices_, begin, count, axes_, outside_key_, block);
  return block;
}

}  // namespace segops
