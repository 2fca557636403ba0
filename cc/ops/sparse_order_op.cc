// The positions of a sparse tensor's entries in row-major order. Repeated ones keep their order.
#include "cc/ops/registration.h"

namespace segops {
namespace {

Status InferOrder(const Inference& op) {
  PartialShape dense_shape;
  SEGOPS_TRY(op.Sizes("dense_shape", 1, &dense_shape));
  SEGOPS_TRY(CheckSparseShapes(op.Dims("indices"), PartialShape::OfRank(1), &dense_shape));
  return op.SetOutput(0, {{op.Dims("indices").dim(0)}});
}

class SparseOrderKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    PartialShape dense_shape;
    void* order;
    SEGOPS_TRY(call.Sizes(dense_shape_, &dense_shape));
    SEGOPS_TRY(CheckSparseShapes(call.Dims(indices_), PartialShape::OfRank(1), &dense_shape));
    const SparseIndices input{call.Indices(indices_), dense_shape.dims};
    SEGOPS_TRY(call.AllocateVector(0, input.size(), &order));
    return call.engine().SparseOrder(input, static_cast<int64_t*>(order));
  }

  const Argument indices_ = Find("indices");
  const Argument dense_shape_ = Find("dense_shape");
};

REGISTER_OP("Segops>SparseOrder")
    .Input("indices: int64")
    .Input("dense_shape: int64")
    .Output("order: int64")
    .SetShapeFn(ShapeFunction<InferOrder>);
SEGOPS_REGISTER_KERNEL("Segops>SparseOrder", SparseOrderKernel,
                       Traits().OnHost({"dense_shape"}).WithoutData());

}  // namespace
}  // namespace segops
