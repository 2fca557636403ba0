// The GPU's plan: entries in the order of their keys, each with a row and optional weights.
#pragma once

#include "cuda/runs.h"

namespace segops::gpu {

// Kernels skip an entry whose key or row is out of range, which is also how dropped ones are
// marked.
struct SortedEntries : Runs {
  Integers rows = {};
  int64_t num_rows = 0;
  Weights weights = {};
  // If present, entry i has the row and weights at order[i], which is checked as a row is.
  Integers order = {};
  // `flag` is raised for a row out of range too, unless this drops its entry.
  EntryFilter filter = {};

  SEGOPS_DEVICE bool Keeps(int64_t row, int64_t place) const {
    const void* data = weights.data;
    return weights.element_size == 8 ? filter.Keeps(row, static_cast<const double*>(data), place)
                                     : filter.Keeps(row, static_cast<const float*>(data), place);
  }
};

}  // namespace segops::gpu
