#pragma once

#include "cuda/arrays.h"

namespace segops::gpu {

// The GPU's plan: entries in the order of their keys, each with a row and optional weights. Kernels
// skip an entry whose key or row is out of range, which is also how dropped entries are marked.
struct SortedEntries {
  int64_t count;
  Integers keys;
  int64_t num_keys;
  Integers rows;
  int64_t num_rows;
  Weights weights = {};
  // Set for a user's own arrays, where a skipped entry or a falling key is an error.
  int* flag = nullptr;
};

}  // namespace segops::gpu
