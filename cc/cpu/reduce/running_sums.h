// What one task of a scatter has folded so far, for a range of segments.
#pragma once

#include <map>

#include "cc/cpu/reduce/scatter.h"
#include "cc/cpu/runtime/buffer.h"
#include "cc/cpu/simd/wide.h"

namespace segops {

// In pieces, it counts each segment's entries, and every kPieceEntries of them moves their sum into
// a wide row, as ReduceSegments does. Otherwise it counts nothing and folds into wide rows
// directly.
class RunningSums {
 public:
  RunningSums(CpuContext& context, const ScatterJob& job, bool in_pieces);

  // Takes on segments [first, end). Works in the output's memory if it `may_use_out` and that is
  // wide enough.
  Status Open(int64_t first, int64_t end, bool may_use_out);

  // Folds, in order, those of entries [begin, end) that fall in its segments.
  Status AddEntries(int64_t begin, int64_t end);

  // Folds rows [first, first + count) into `totals`, which are wide, and adds up their entries.
  void AddTo(int64_t first, int64_t count, char* totals, double* entries) const;

  // For sums that have seen all their entries: writes their rows of the output.
  void Finish();

 private:
  // The whole pieces of a segment that has any.
  struct LongSegment {
    int64_t count = 0;
    Buffer<char> wide_row;
  };

  char* Row(int64_t row) const { return sums_ + row * cols_ * own_.element_size; }
  // Folds entry i into row targets[i].
  Status Add(const int64_t* targets, RowList rows);
  Status MovePiece(int64_t row);

  CpuContext& context_;
  const ScatterJob& job_;
  const bool in_pieces_;
  const int64_t cols_;
  const WideKernels &wide_, &own_;
  int64_t first_row_ = 0, num_rows_ = 0;
  char* sums_ = nullptr;
  bool far_ = false;
  Buffer<char> own_sums_;
  Buffer<uint8_t> piece_sizes_;
  std::map<int64_t, LongSegment> long_segments_;
};

}  // namespace segops
