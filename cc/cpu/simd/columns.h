// Sums of terms that take each column from two rows, for float32 and float64. As in kernels.h.
#pragma once

#include "cc/cpu/simd/kernels.h"

namespace segops {

// What an entry adds to its segment. `own` is the segment's row, and a NaN equals a NaN.
enum class ColumnTerm {
  kProduct,  // left * right
  kTie,      // weight * left == own
  kShare,    // weight * own == left ? weight * right : 0
};

struct ColumnBatch {
  const int64_t* offsets;  // num_segments + 1 of them.
  int64_t num_segments;
  const char* const* left;  // Entry offsets[0] + i reads left[i], right[i] and weights[i].
  const char* const* right;
  const void* weights;  // Null stands for ones.
  const char* own;
  int64_t cols;
  char* out;
  void* dots;  // Unless null, kShare writes each entry's derivative by its weight.
};

struct ColumnKernels {
  void (*sum[3])(const ColumnBatch& batch);  // For each ColumnTerm.
  DotKernel multiply;                        // Writes a row of products in place of each dot.
};

ColumnKernels ColumnKernelsFor(Isa isa, DType dtype);

}  // namespace segops
