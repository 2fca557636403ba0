// Sparse reductions, and the op from which their gradient learns where each entry went.
#include "cc/ops/registration.h"
#include "cc/ops/sparse_input.h"

namespace segops {
namespace {

Status InferOutputShape(const Inference& op, PartialShape* output) {
  PartialShape dense_shape;
  SEGOPS_TRY(InferDenseShape(op, &dense_shape));
  const bool keepdims = op.Attr<bool>("keepdims");
  const bool has_axes = op.OptionalDims("axes").has_value();
  const tf::Tensor* axes = has_axes ? op.Value(3) : nullptr;
  if (!dense_shape.ranked || (has_axes && axes == nullptr)) {
    *output = PartialShape::OfRank(keepdims ? dense_shape.rank() : has_axes ? kUnknown : 0);
    return {};
  }
  AxisReduction reduction;
  SEGOPS_TRY(AxisReduction::Parse(has_axes ? FlatIndices(*axes) : IndexArray(), dense_shape.rank(),
                                  keepdims, &reduction));
  *output = reduction.OutputShape(dense_shape.dims);
  return {};
}

Status InferDense(const Inference& op) {
  PartialShape output;
  SEGOPS_TRY(InferOutputShape(op, &output));
  return op.SetOutput(0, output);
}

Status InferSparse(const Inference& op) {
  PartialShape output;
  SEGOPS_TRY(InferOutputShape(op, &output));
  return SetSparseOutput(op, 0, 1, output.rank());
}

Status InferTargets(const Inference& op) { return op.SetOutput(0, op.Dims("values")); }

class ReductionKernel : public SparseKernel {
 public:
  using SparseKernel::SparseKernel;

 private:
  Status Run(Call& call) const final {
    PartialShape dense_shape;
    SparseIndices input;
    AxisReduction axes;
    SEGOPS_TRY(ReadSparse(call, &dense_shape, &input));
    SEGOPS_TRY(AxisReduction::Parse(call.Indices(axes_), input.rank(), keepdims_, &axes));
    return Reduce(call, input, axes, MatrixOf(call.Input(values_), input.size(), 1));
  }

  virtual Status Reduce(Call& call, const SparseIndices& input, const AxisReduction& axes,
                        const ConstMatrix& values) const = 0;

  const Argument axes_ = Find("axes");
  const bool keepdims_ = Attr<bool>("keepdims");
};

template <bool kSparseOutput>
class ReduceKernel : public ReductionKernel {
 public:
  explicit ReduceKernel(const Node& node) : ReductionKernel(node), combiner_(CombinerAttr()) {}

 private:
  Status Reduce(Call& call, const SparseIndices& input, const AxisReduction& axes,
                const ConstMatrix& values) const override {
    const PartialShape shape = axes.OutputShape(input.dense_shape);
    if (!kSparseOutput) {
      Matrix out;
      SEGOPS_TRY(call.AllocateRows(0, shape, {}, &out));
      return call.engine().SparseReduceToDense(input, axes, combiner_, values, out);
    }
    const auto allocate = [&](int64_t count, int64_t** indices, Matrix* out) {
      tf::Tensor* tensor;
      SEGOPS_TRY(call.AllocateOutput(0, {{count, shape.rank()}}, &tensor));
      *indices = static_cast<int64_t*>(tensor->data());
      return call.AllocateRows(1, {{count}}, {}, out);
    };
    SEGOPS_TRY(call.OutputSizes(2, shape.dims));
    return call.engine().SparseReduceToSparse(input, axes, combiner_, values, allocate);
  }

  const Combiner combiner_;
};

class TargetsKernel : public ReductionKernel {
 public:
  explicit TargetsKernel(const Node& node)
      : ReductionKernel(node), sparse_output_(Attr<bool>("sparse_output")) {}

 private:
  Status Reduce(Call& call, const SparseIndices& input, const AxisReduction& axes,
                const ConstMatrix&) const override {
    tf::Tensor* targets;
    SEGOPS_TRY(call.AllocateOutput(0, {{input.size()}}, &targets));
    return call.engine().SparseReduceTargets(input, axes, sparse_output_,
                                             static_cast<int64_t*>(targets->data()));
  }

  const bool sparse_output_;
};

// Without `axes`, every axis is reduced.
#define REDUCTION_SIGNATURE                                  \
  SEGOPS_SPARSE_INPUT.SEGOPS_OPTIONAL_INPUT("axes", "Taxes") \
      .Attr("T: " SEGOPS_NUMBER_TYPES)                       \
      .Attr("Taxes: {int32, int64} = DT_INT32")              \
      .Attr("keepdims: bool = false")

REGISTER_OP("Segops>SparseReduce")
    .REDUCTION_SIGNATURE.Output("output: T")
    .Attr("combiner: {'sum', 'max', 'min'} = 'sum'")
    .SetShapeFn(ShapeFunction<InferDense>);
SEGOPS_REGISTER_KERNEL("Segops>SparseReduce", ReduceKernel<false>,
                       Traits().Sizes({"dense_shape", "axes"}));

REGISTER_OP("Segops>SparseReduceToSparse")
    .REDUCTION_SIGNATURE.Output("output_indices: int64")
    .Output("output_values: T")
    .Output("output_shape: int64")
    .Attr("combiner: {'sum', 'max', 'min'} = 'sum'")
    .SetShapeFn(ShapeFunction<InferSparse>);
SEGOPS_REGISTER_KERNEL("Segops>SparseReduceToSparse", ReduceKernel<true>,
                       Traits().Sizes({"dense_shape", "axes"}).OnHost({"output_shape"}));

REGISTER_OP("Segops>SparseReduceTargets")
    .REDUCTION_SIGNATURE.Output("targets: int64")
    .Attr("sparse_output: bool = false")
    .SEGOPS_CHECKED_ATTRIBUTE.SetShapeFn(ShapeFunction<InferTargets>);
SEGOPS_REGISTER_KERNEL("Segops>SparseReduceTargets", TargetsKernel,
                       Traits().OnHost({"dense_shape", "axes"}));

}  // namespace
}  // namespace segops
