#pragma once

#include "cc/core/combiner.h"
#include "cc/cpu/reduce/rows.h"

namespace segops {

// Fills each row r of `out` for which is_gap(r). Lists them first, since gaps are unpredictable.
template <class IsGap>
void FillGaps(const EmptyValue& value, Matrix out, const IsGap& is_gap) {
  for (int64_t begin = 0; begin < out.rows; begin += kBatchEntries) {
    int64_t gaps[kBatchEntries], count = 0;
    for (int64_t row = begin; row < std::min(begin + kBatchEntries, out.rows); ++row) {
      gaps[count] = row;
      count += is_gap(row);
    }
    for (int64_t i = 0; i < count; ++i) value.Fill(out.row(gaps[i]), out.row_bytes());
  }
}

}  // namespace segops
