// The row of an integer key. Trained tables depend on it, so it must never change.
#pragma once

#include <cstdint>

namespace segops {

// Keeps each product below within 63 bits, so that stock ops can do the same.
constexpr int64_t kMaxHashedRows = (int64_t{1} << 31) - 1;

// floor(hash * num_rows / 2^64), where the hash is the first output of SplitMix64 seeded with
// `key`.
constexpr int64_t RowOfKey(int64_t key, int64_t num_rows) {
  uint64_t hash = static_cast<uint64_t>(key) + 0x9E3779B97F4A7C15;
  hash = (hash ^ (hash >> 30)) * 0xBF58476D1CE4E5B9;
  hash = (hash ^ (hash >> 27)) * 0x94D049BB133111EB;
  hash ^= hash >> 31;
  const uint64_t rows = static_cast<uint32_t>(num_rows);
  return ((hash >> 32) * rows + ((hash & 0xFFFFFFFF) * rows >> 32)) >> 32;
}

}  // namespace segops
