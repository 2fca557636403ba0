// Accumulators in memory. They merge the pieces of long segments, and take rows in any order of
// segments.
#pragma once

#include <cstdint>

#include "cc/core/combiner.h"
#include "cc/core/views.h"
#include "cc/cpu/runtime/isa.h"

namespace segops {

// Entry i reads addresses[i], which has a lookahead, or else row i of the matrix at `first`.
struct RowList {
  const char* const* addresses;
  const char* first;
  const void* weights;  // Null, unless this is a sum of floats.
  int64_t count;
  int64_t cols;
  bool read_once = false;          // Whether no row comes again.
  bool far = false;                // Whether the accumulators are too many to stay in cache.
  uint8_t* piece_sizes = nullptr;  // A count of entries for each row of accumulators.
};

struct WideKernels {
  int64_t element_size;
  void (*clear)(void* wide, int64_t size);
  // Folds entry i into row targets[i] of `wide`. Returns the first entry that makes its piece's
  // size wrap to 0, after which it stops, or else rows.count.
  int64_t (*scatter)(void* wide, const int64_t* targets, const RowList& rows);
  // Folds scalars [offsets[s], offsets[s + 1]) into element s of `wide`.
  void (*fold_runs)(void* wide, const int64_t* offsets, int64_t num_runs, const void* scalars);
  void (*merge)(void* wide, const void* other, int64_t size);
  // As merge, from the accumulators of a piece.
  void (*add_partial)(void* wide, const void* partial, int64_t size);
  // Divides each row, unless `divisors` is null, and converts it. `out` may be `wide`, which is
  // spent.
  void (*finish)(void* wide, const double* divisors, Matrix out);
};

// As wide as a result needs: double for float sums and products, and 64 or 128 bits for integer
// means. Complex numbers come here only for products; their sums are sums of twice as many reals.
const WideKernels& WideKernelsFor(Isa isa, DType dtype, Combiner combiner);

// For one piece of a segment: the same, except that floats keep to their compute type.
const WideKernels& PieceKernelsFor(Isa isa, DType dtype, Combiner combiner);

}  // namespace segops
