// Runs the kernels of cc/cpu/simd/columns.h over a plan.
#pragma once

#include "cc/core/plan.h"
#include "cc/cpu/runtime/context.h"
#include "cc/cpu/simd/columns.h"

namespace segops {

// Arrays are in the caller's order, so that no row of an entry's own has to be moved.
struct ColumnSums {
  struct Rows {
    ConstMatrix matrix;
    IndexArray of_entry = {};  // Absent when entry i reads row i.
  };

  ColumnTerm term;
  Rows left, right;
  ConstMatrix own = left.matrix;  // A row for each segment, if the term reads that.
  Weights weights = {};
  void* dots = nullptr;  // Those of dropped entries are left as they are.
};

// The plan's rows are the entries' positions. Returns BadValue() if a row is outside its matrix.
Status SumColumns(CpuContext& context, const SegmentPlan& plan, const ColumnSums& job, Matrix out);

}  // namespace segops
