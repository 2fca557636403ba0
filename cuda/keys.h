// Sources of keys. Each gives the key of entry i, or -1 to drop it, and flags bad input.
#pragma once

#include "cc/core/checks.h"
#include "cc/core/tuple_axes.h"
#include "cuda/arrays.h"

namespace segops::gpu {

// The keys of SegmentEntries: their segments, or in the transposed job their rows.
struct EntryKeys {
  Integers segment_ids;
  int64_t num_segments;
  Integers rows;
  int64_t num_rows;
  int* flag;
  bool transposed = false;

  static EntryKeys Of(Execution& execution, const SegmentEntries& entries, int64_t num_segments,
                      int64_t num_rows) {
    return {Integers::Of(entries.segment_ids), num_segments, Integers::Of(entries.rows), num_rows,
            execution.Flag()};
  }

  SEGOPS_DEVICE int64_t operator()(int64_t i) const {
    const int64_t segment = segment_ids[i], row = rows[i];
    if (segment < 0) return -1;
    if (segment < num_segments && InRange(row, num_rows)) return transposed ? row : segment;
    *flag = 1;
    return -1;
  }
};

// What each job on SegmentEntries does first.
inline Status CheckEntriesIfNeeded(Execution& execution, bool has_kernels, SegmentEntries entries,
                                   int64_t num_segments, int64_t num_rows) {
  if (!execution.MustCheck(has_kernels)) return {};
  return execution.CheckOnHost({&entries.segment_ids, &entries.rows},
                               [&] { return CheckEntries(entries, num_segments, num_rows); });
}

// The keys of the tuples along the last axis of an array.
struct TupleKeys {
  Integers coordinates;
  const TupleAxis* axes;
  int64_t depth;
  int* flag;  // Null if a tuple outside is no error.

  static TupleKeys Of(Execution& execution, const IndexArray& indices, const TupleAxes& axes,
                      int* flag) {
    return {Integers::Of(indices), execution.Upload<TupleAxis>(axes),
            static_cast<int64_t>(axes.size()), flag};
  }

  // Takes an axis at a time, so that the tuples' loads overlap.
  template <int kSize>
  SEGOPS_DEVICE void Load(const int64_t (&tuples)[kSize], int64_t (&keys)[kSize]) const {
    SEGOPS_UNROLL
    for (int j = 0; j < kSize; ++j) keys[j] = 0;
    bool all_inside = true;
    SEGOPS_NO_UNROLL
    for (int64_t a = 0; a < depth; ++a) {
      const TupleAxis axis = axes[a];
      int64_t values[kSize];
      coordinates.Gather([&](int j) { return tuples[j] * depth + a; }, values);
      SEGOPS_UNROLL
      for (int j = 0; j < kSize; ++j) {
        const uint64_t coordinate = values[j];
        const bool inside = (coordinate < axis.size) & (keys[j] >= 0);
        keys[j] = inside ? static_cast<int64_t>(keys[j] + coordinate * axis.stride) : -1;
        all_inside &= inside;
      }
    }
    if (!all_inside) Raise(flag);
  }

  SEGOPS_DEVICE int64_t operator()(int64_t i) const {
    int64_t key[1];
    Load({i}, key);
    return key[0];
  }
};

inline Status CheckTuplesIfNeeded(Execution& execution, bool has_kernels, IndexArray indices,
                                  Shape limits) {
  if (!execution.MustCheck(has_kernels)) return {};
  return execution.CheckOnHost({&indices}, [&] { return CheckCoordinates(indices, limits); });
}

template <class Keys>
struct WriteKeys {
  Keys keys;
  int64_t* out;

  SEGOPS_DEVICE void operator()(int64_t i) const { out[i] = keys(i); }
};

}  // namespace segops::gpu
