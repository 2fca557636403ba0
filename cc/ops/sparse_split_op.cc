#include "cc/core/sparse_shapes.h"
#include "cc/ops/object_types.h"
#include "cc/ops/registration.h"
#include "cc/ops/sparse_input.h"

namespace segops {
namespace {

Status InferSplit(const Inference& op) {
  PartialShape dense_shape;
  SEGOPS_TRY(InferDenseShape(op, &dense_shape));
  SEGOPS_TRY(RequireRank("axis", op.Dims("axis"), 0));
  const int num_parts = op.Attr<int>("num_split");
  for (int part = 0; part < num_parts; ++part) {
    SEGOPS_TRY(SetSparseOutput(op, part, num_parts, dense_shape.rank()));
  }
  return {};
}

template <class T>
void MoveObjects(const char* source, char* const* targets, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    *reinterpret_cast<T*>(targets[i]) = reinterpret_cast<const T*>(source)[i];
  }
}

SplitValues ValuesOf(const tf::Tensor& tensor) {
  const auto* data = static_cast<const char*>(tensor.data());
  return VisitStorage(
      tensor.dtype(),
      [&](auto* type) {
        return SplitValues{data, sizeof(*type), &MoveObjects<std::decay_t<decltype(*type)>>};
      },
      [&](int64_t size) { return SplitValues{data, size}; });
}

class SplitKernel : public SparseKernel {
 public:
  using SparseKernel::SparseKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape dense_shape;
    SparseIndices input;
    SEGOPS_TRY(ReadSparse(call, &dense_shape, &input));
    SEGOPS_TRY(RequireRank("axis", call.Dims(axis_), 0));
    int64_t axis = call.Indices(axis_)[0];
    SEGOPS_TRY(NormalizeAxis(input.rank(), &axis));
    const int num_parts = node().output_types.size() / 3;
    std::vector<int64_t> bounds, part_shape = dense_shape.dims;
    SEGOPS_TRY(SplitBounds(dense_shape.dim(axis), num_parts, call.Indices(sizes_), &bounds));

    const auto allocate = [&](int64_t part, int64_t count, int64_t** indices, char** values) {
      tf::Tensor* tensor;
      SEGOPS_TRY(call.AllocateOutput(part, {{count, input.rank()}}, &tensor));
      *indices = static_cast<int64_t*>(tensor->data());
      SEGOPS_TRY(call.AllocateOutput(num_parts + part, {{count}}, &tensor));
      *values = static_cast<char*>(tensor->data());
      part_shape[axis] = bounds[part + 1] - bounds[part];
      return call.OutputSizes(2 * num_parts + part, part_shape);
    };
    return call.engine().SplitEntries(input, axis, bounds, ValuesOf(call.Input(values_)), allocate);
  }

  const Argument axis_ = Find("axis");
  const Argument sizes_ = Find("sizes");
};

REGISTER_OP("Segops>SparseSplit")
    .SEGOPS_SPARSE_INPUT.Input("axis: Taxis")
    .SEGOPS_OPTIONAL_INPUT("sizes", "int64")
    .Output("output_indices: num_split * int64")
    .Output("output_values: num_split * T")
    .Output("output_shapes: num_split * int64")
    .Attr("T: type")
    .Attr("Taxis: {int32, int64}")
    .Attr("num_split: int >= 1")
    .SetShapeFn(ShapeFunction<InferSplit>);
SEGOPS_REGISTER_KERNEL(
    "Segops>SparseSplit", SplitKernel,
    Traits().OnHost({"dense_shape", "axis", "sizes", "output_shapes"}).MovesBytes());

}  // namespace
}  // namespace segops
