// What one task of a scatter has folded so far, for a range of segments.
#pragma once

#include <map>

#include "cc/cpu/buffer.h"
#include "cc/cpu/scatter.h"
#include "cc/cpu/simd/wide.h"

namespace segops {

// In pieces, it counts each segment's entries, and every kPieceEntries of them moves their sum into
// a wide row, as ReduceSegments does. Otherwise it counts nothing and folds into wide rows
// directly.
class RunningSums {
 public:
  RunningSums(CpuContext& context, const ScatterJob& job, bool in_pieces);

  // Works in the memory of `out` if it `may_use_out` and that is wide enough.
  Status Open(Matrix out, bool may_use_out);

  // Folds entry i into row targets[i].
  Status Add(const int64_t* targets, RowList rows);

  // Folds rows [first, first + count) into `totals`, which are wide, and adds up their entries.
  void AddTo(int64_t first, int64_t count, char* totals, double* entries) const;

  // For sums that have seen all their entries: writes the `out` that they were opened
  // for.
  void Finish(Matrix out);

 private:
  // The whole pieces of a segment that has any.
  struct LongSegment {
    int64_t count = 0;
    Buffer<char> wide_row;
  };

  char* Row(int64_t row) const { return sums_ + row * cols_ * own_.element_size; }
  Status MovePiece(int64_t row);

  CpuContext& context_;
  const ScatterJob& job_;
  const bool in_pieces_;
  const int64_t cols_;
  const WideKernels &wide_, &own_;
  char* sums_ = nullptr;
  bool far_ = false;
  Buffer<char> own_sums_;
  Buffer<uint8_t> piece_sizes_;
  std::map<int64_t, LongSegment> long_segments_;
};

}  // namespace segops
