// The ops behind the gradients of maxima, minima and products.
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

Status InferLikeData(const Inference& op) { return op.SetOutput(0, op.Dims("data")); }

// For ops whose output has the shape of their data.
class DataGradientKernel : public Kernel {
 public:
  using Kernel::Kernel;

 protected:
  Status Prepare(Call& call, PartialShape* row, Table* data, Matrix* out) const {
    TableInput input;
    tf::Tensor* output;
    SEGOPS_TRY(input.Open(call, data_, output_type(0)));
    SEGOPS_TRY(
        SegmentRowShape({input.Dims(), call.Dims(segment_ids_), call.OptionalDims(indices_)}, row));
    SEGOPS_TRY(input.View(*row, data));
    SEGOPS_TRY(call.AllocateOutput(0, call.Dims(data_), &output));
    *out = MatrixOf(output, data->rows, data->cols);
    return {};
  }

  const Argument data_ = Find("data");
  const Argument segment_ids_ = Find("segment_ids");
  const Argument indices_ = Find("indices");
};

class ExtremaGradientKernel : public DataGradientKernel {
 public:
  using DataGradientKernel::DataGradientKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape row;
    Table data;
    Matrix out;
    SEGOPS_TRY(Prepare(call, &row, &data, &out));
    PartialShape reduced = PartialShape::OfRank(1).Then(row);
    SEGOPS_TRY(MergeShape("the reduced data", &reduced, "extrema", call.Dims(extrema_)));
    SEGOPS_TRY(MergeShape("extrema", &reduced, "grad", call.Dims(grad_)));
    const SegmentEntries entries{call.Indices(segment_ids_), call.Indices(indices_),
                                 call.WeightsOf(weights_, segment_ids_)};
    const ConstMatrix extrema = MatrixOf(call.Input(extrema_), reduced.dim(0), data.cols);
    const ConstMatrix grad = MatrixOf(call.Input(grad_), reduced.dim(0), data.cols);
    if (weights_.count == 0)
      return call.engine().ExtremaGradient(entries, data, extrema, grad, out);
    PartialShape shape = call.Dims(segment_ids_);
    tf::Tensor* weights_grad;
    SEGOPS_TRY(MergeShape("segment_ids", &shape, "weights", call.Dims(weights_)));
    SEGOPS_TRY(call.AllocateOutput(1, shape, &weights_grad));
    return call.engine().WeightedExtremaGradient(entries, data, extrema, grad, out,
                                                 weights_grad->data());
  }

  const Argument weights_ = Find("weights");
  const Argument extrema_ = Find("extrema");
  const Argument grad_ = Find("grad");
};

class ExclusiveProductKernel : public DataGradientKernel {
 public:
  using DataGradientKernel::DataGradientKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape row, shape = call.Dims(data_);
    Table data;
    Matrix out;
    int64_t num_segments;
    SEGOPS_TRY(Prepare(call, &row, &data, &out));
    SEGOPS_TRY(call.Size(num_segments_, &num_segments));
    std::vector<ConstMatrix> directions;
    for (int i = 0; i < directions_.count; ++i) {
      const tf::Tensor& direction = call.Input(directions_, i);
      SEGOPS_TRY(MergeShape("data", &shape, "a direction", DimsOf(direction)));
      directions.push_back(MatrixOf(direction, data.rows, data.cols));
    }
    return call.engine().ExclusiveProduct(call.Indices(segment_ids_), num_segments, data,
                                          directions, out);
  }

  const Argument num_segments_ = Find("num_segments");
  const Argument directions_ = Find("directions");
};

REGISTER_OP("Segops>ExtremaGradient")
    .Input("data: T")
    .Input("extrema: T")
    .Input("grad: T")
    .Input("segment_ids: Tsegmentids")
    .SEGOPS_OPTIONAL_INPUT("indices", "Tindices")
    .Output("data_grad: T")
    .Attr("T: {float, double}")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .Attr("Tindices: " SEGOPS_INDEX_TYPES)
    .SEGOPS_CHECKED_ATTRIBUTE.SetShapeFn(ShapeFunction<InferLikeData>);
SEGOPS_REGISTER_KERNEL("Segops>ExtremaGradient", ExtremaGradientKernel, Traits());

Status InferLikeDataAndWeights(const Inference& op) {
  SEGOPS_TRY(op.SetOutput(1, op.Dims("weights")));
  return InferLikeData(op);
}

REGISTER_OP("Segops>WeightedExtremaGradient")
    .Input("data: T")
    .Input("extrema: T")
    .Input("grad: T")
    .Input("segment_ids: Tsegmentids")
    .Input("indices: Tindices")
    .Input("weights: T")
    .Output("data_grad: T")
    .Output("weights_grad: T")
    .Attr("T: {float, double}")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .Attr("Tindices: " SEGOPS_INDEX_TYPES)
    .SetShapeFn(ShapeFunction<InferLikeDataAndWeights>);
SEGOPS_REGISTER_KERNEL("Segops>WeightedExtremaGradient", ExtremaGradientKernel, Traits().CpuOnly());

REGISTER_OP("Segops>ExclusiveProduct")
    .Input("data: T")
    .Input("segment_ids: Tsegmentids")
    .Input("num_segments: int64")
    .Input("directions: num_directions * T")
    .Output("product: T")
    .Attr("T: {float, double, complex64, complex128}")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .Attr("num_directions: int >= 0")
    .SEGOPS_CHECKED_ATTRIBUTE.SetShapeFn(ShapeFunction<InferLikeData>);
SEGOPS_REGISTER_KERNEL("Segops>ExclusiveProduct", ExclusiveProductKernel,
                       Traits().OnHost({"num_segments"}));

}  // namespace
}  // namespace segops
