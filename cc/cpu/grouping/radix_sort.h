// A one-thread sort for runs small enough to stay in cache.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cc/core/arithmetic.h"

namespace segops {

// Sorts stably by bits [low_bit, low_bit + num_bits); the items must agree above those. Returns
// whichever of `items` and `spare` holds the result.
template <class Item>
Item* RadixSort(Item* items, Item* spare, int64_t size, int low_bit, int num_bits) {
  constexpr int64_t kInsertionSortLimit = 24;
  constexpr int kMaxDigitBits = 11;  // The counters must fit the first cache beside the items.
  if (size <= kInsertionSortLimit) {
    for (int64_t i = 1; i < size; ++i) {
      for (int64_t j = i; j > 0 && items[j] >> low_bit < items[j - 1] >> low_bit; --j) {
        std::swap(items[j], items[j - 1]);
      }
    }
    return items;
  }
  if (num_bits == 0) return items;
  const int passes = CeilDiv(num_bits, std::min(kMaxDigitBits, BitsFor(size) + 1));
  const int digit_bits = CeilDiv(num_bits, passes);
  const int64_t mask = (int64_t{1} << digit_bits) - 1;
  for (int shift = low_bit; shift < low_bit + num_bits; shift += digit_bits) {
    int64_t cursors[1 << kMaxDigitBits];
    const auto cursor = [&](Item item) -> int64_t& {
      return cursors[static_cast<int64_t>(item >> shift) & mask];
    };
    std::fill_n(cursors, mask + 1, 0);
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) ++cursor(items[i]);
    for (int64_t digit = 0, start = 0; digit <= mask; ++digit) {
      start += std::exchange(cursors[digit], start);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < size; ++i) {
      const Item item = items[i];
      spare[cursor(item)++] = item;
    }
    std::swap(items, spare);
  }
  return items;
}

}  // namespace segops
