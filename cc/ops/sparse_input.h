// The three leading inputs of an op that takes a sparse tensor.
#pragma once

#include "cc/ops/kernel.h"

namespace segops {

#define SEGOPS_SPARSE_INPUT Input("indices: int64").Input("values: T").Input("dense_shape: int64")

inline Status InferDenseShape(const Inference& op, PartialShape* dense_shape) {
  SEGOPS_TRY(op.Sizes("dense_shape", 2, dense_shape));
  return CheckSparseShapes(op.Dims("indices"), op.Dims("values"), dense_shape);
}

// The indices, values and dense shape of a sparse output lie `stride` outputs apart.
inline Status SetSparseOutput(const Inference& op, int first, int stride, int64_t rank) {
  SEGOPS_TRY(op.SetOutput(first, {{kUnknown, rank}}));
  SEGOPS_TRY(op.SetOutput(first + stride, {{kUnknown}}));
  return op.SetOutput(first + 2 * stride, {{rank}});
}

class SparseKernel : public Kernel {
 public:
  using Kernel::Kernel;

  Status BoundRows(const Inference& op, int64_t* rows) const override {
    if (node().output_types.size() == 1) return Kernel::BoundRows(op, rows);
    *rows = op.Dims("values").dim(0);
    return {};
  }

 protected:
  // `input` refers to `dense_shape`.
  Status ReadSparse(Call& call, PartialShape* dense_shape, SparseIndices* input) const {
    SEGOPS_TRY(call.Sizes(dense_shape_, dense_shape));
    SEGOPS_TRY(CheckSparseShapes(call.Dims(indices_), call.Dims(values_), dense_shape));
    *input = {call.Indices(indices_), dense_shape->dims};
    return {};
  }

  const Argument values_ = Find("values");

 private:
  const Argument indices_ = Find("indices");
  const Argument dense_shape_ = Find("dense_shape");
};

}  // namespace segops
