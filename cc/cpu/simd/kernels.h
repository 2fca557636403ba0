// The inner loops, compiled once per instruction set. They trust their arguments, run on one
// thread, and see rows as addresses, which keeps index types and shards out of their templates.
#pragma once

#include <cstdint>

#include "cc/core/combiner.h"
#include "cc/core/tuple_axes.h"
#include "cc/core/update_rules.h"
#include "cc/core/views.h"
#include "cc/cpu/runtime/isa.h"

// For a lambda that only prefetches. Unless it is inlined, GCC finds no effect and drops the call.
#define SEGOPS_PREFETCHES __attribute__((always_inline))

namespace segops {

// Kernels prefetch through address lists up to this far past their last entry.
constexpr int64_t kLookahead = 32;

struct SegmentBatch {
  const int64_t* offsets;  // num_segments + 1 of them.
  int64_t num_segments;
  const char* const* rows;  // Entry offsets[0] + i reads rows[i] and weights[i].
  const void* weights;
  const void* divisors;  // Null, or one per segment in the compute type.
  int64_t cols;
  char* out;
  int64_t out_stride;  // In elements.
  bool partial;        // Stores in the compute type.
};

// Writes one row per segment; an empty segment gives the fold's identity.
using ReduceKernel = void (*)(const SegmentBatch& batch);

struct RowFormat {
  Encoding encoding;
  DType dtype;
  Fold fold;
  bool weighted;
  int64_t cols;
  // Entry i is element i of the vector at rows[0], unweighted. No other address is read.
  bool contiguous_scalars = false;
};

ReduceKernel FloatReduceKernel(Isa isa, const RowFormat& format);
ReduceKernel IntegerReduceKernel(Isa isa, const RowFormat& format);

// dots[i] = <left[i], right[i]>, in the compute type.
using DotKernel = void (*)(const char* const* left, const char* const* right, int64_t count,
                           int64_t cols, void* dots);
DotKernel FloatDotKernel(Isa isa, DType dtype);

// From a half type to float32, or back.
using ConvertKernel = void (*)(const void* from, int64_t count, void* to);
ConvertKernel ConvertKernelFor(Isa isa, DType from, DType to);

// Replaces float32 or float64 values, none above 0, by their exponentials.
using ExpKernel = void (*)(void* values, int64_t count);

ExpKernel ExpKernelFor(Isa isa, DType dtype);

struct UpdateTarget;

// Both take distinct `rows`, and a row of `grads` for each.
struct UpdateKernels {
  // For a rule with a row slot: updates that, and scales the gradients into `scaled`, which may be
  // the same memory.
  void (*apply_to_rows)(const UpdateTarget& update, DotKernel dot, const int64_t* rows,
                        const char* grads, int64_t count, char* scaled);
  void (*apply)(const UpdateTarget& update, const int64_t* rows, const char* grads, int64_t count);
};

UpdateKernels UpdateKernelsFor(Isa isa, DType dtype, const UpdateRule& rule);

struct IndexKernels {
  void (*to_int64)(const IndexArray& array, int64_t begin, int64_t count, int64_t* out);
  // The sum of coordinate * stride over each tuple, or `outside_key` if one is outside its axis.
  void (*flatten)(const IndexArray& tuples, int64_t begin, int64_t count,
                  Span<const TupleAxis> axes, int64_t outside_key, int64_t* keys);
  // Whether every key is in [0, limit).
  bool (*all_below)(const int64_t* keys, int64_t count, int64_t limit);
  // Lists each i where keys[i] differs from the key before it, and returns how many.
  int64_t (*find_changes)(const int64_t* keys, int64_t count, int64_t previous, int32_t* changes);
  // Lists each key in [first, end), less `first`, and its position, plus `first_position`. Returns
  // how many, or -1 if a key is not below `limit`. Both lists need room for `count`.
  int64_t (*pick)(const int64_t* keys, int64_t count, int64_t limit, int64_t first, int64_t end,
                  int64_t first_position, int64_t* positions, int64_t* picked);
  // For a few rising `bounds`, from 0 on: writes the part that holds each key, and adds to each
  // part's count.
  void (*find_parts)(const int64_t* keys, int64_t count, Span<const int64_t> bounds, int32_t* parts,
                     int64_t* counts);
  // RowOfKey of each key, or -1 for padding.
  void (*hash)(const IndexArray& keys, int64_t begin, int64_t count, int64_t num_rows,
               std::optional<int64_t> padding_id, int64_t* rows);
  // The address of each row of a table without shards that is named. Returns whether all exist.
  bool (*locate_rows)(const IndexArray& rows, int64_t begin, int64_t count, const Table& table,
                      const char** addresses);
  // Likewise for the rows numbered from `begin`.
  void (*list_rows)(int64_t begin, int64_t count, const Table& table, const char** addresses);
};
const IndexKernels& IndexKernelsFor(Isa isa);

}  // namespace segops
