// The segment reductions. The first three mirror stock's signatures, since each input and attribute
// adds to the cost of an eager call; one kernel runs them all.
#include "cc/core/checks.h"
#include "cc/ops/plan_input.h"
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

enum class Variant { kSorted, kUnsorted, kIntegerMean, kSparse, kGeneral };

constexpr bool HasSortedIds(Variant variant) {
  return variant == Variant::kSorted || variant == Variant::kSparse;
}

template <Variant kVariant>
Status InferSegments(const Inference& op) {
  const SegmentShapes shapes{op.TableDims("data"), op.Dims("segment_ids"),
                             op.OptionalDims("indices"), op.OptionalDims("weights"),
                             HasSortedIds(kVariant)};
  PartialShape row;
  SEGOPS_TRY(SegmentRowShape(shapes, &row));
  int64_t num_segments = shapes.segment_ids.dims == std::vector<int64_t>{0} ? 0 : kUnknown;
  if (op.OptionalDims("num_segments")) {
    SEGOPS_TRY(op.Size("num_segments", shapes.data.size() + 1, &num_segments));
  }
  return op.SetOutput(0, PartialShape{{num_segments}}.Then(row));
}

template <Variant kVariant>
class SegmentKernel : public Kernel {
 public:
  explicit SegmentKernel(const Node& node)
      : Kernel(node),
        reduction_{kVariant == Variant::kIntegerMean ? Combiner::kMean : CombinerAttr()} {
    if (kVariant == Variant::kIntegerMean &&
        EngineType(output_type(0)) != QuotientType(EngineType(dtype_))) {
      Require(
          InvalidArgument("Tout must be float32 for 8- and 16-bit data, and float64 otherwise"));
    }
    // Stock's sorted ops fill gaps with 0, but for the product.
    if (kVariant == Variant::kUnsorted ||
        (HasSortedIds(kVariant) && reduction_.combiner == Combiner::kProd)) {
      reduction_.empty_value = EmptyValue::Neutral(reduction_.combiner, EngineType(output_type(0)));
    }
  }

 private:
  Status Run(Call& call) const override {
    TableInput data;
    SEGOPS_TRY(data.Open(call, data_, dtype_));
    PartialShape row;
    SEGOPS_TRY(SegmentRowShape({data.Dims(), call.Dims(segment_ids_), call.OptionalDims(indices_),
                                call.OptionalDims(weights_), HasSortedIds(kVariant)},
                               &row));
    SegmentEntries entries{call.Indices(segment_ids_), call.Indices(indices_),
                           call.WeightsOf(weights_, segment_ids_), HasSortedIds(kVariant)};
    Table table;
    SEGOPS_TRY(data.View(row, &table));
    int64_t num_segments;
    SEGOPS_TRY(num_segments_.count > 0
                   ? call.Size(num_segments_, &num_segments)
                   : call.engine().CountSortedSegments(entries, table.rows, &num_segments));
    PreparedPlan prepared;
    SEGOPS_TRY(ReadPlan(call, plan_, plan_weights_, transposed_, num_segments, table.rows,
                        &prepared, &entries));
    Reduction reduction = reduction_;
    if (empty_value_.count > 0) {
      const tf::Tensor& value = call.Input(empty_value_);
      SEGOPS_TRY(RequireRank("empty_value", DimsOf(value), 0));
      if (value.dtype() != output_type(0)) {
        return InvalidArgument("empty_value must have data's dtype");
      }
      reduction.empty_value = EmptyValue::Copy(value.data(), table.dtype);
    }
    Matrix out;
    if (Status failed = call.AllocateRows(0, {{num_segments}}, row, &out); !failed.ok()) {
      // A stray id may be the cause, which a job with no columns finds.
      out = {table.dtype, nullptr, num_segments, 0};
      SEGOPS_TRY(call.engine().SegmentReduce(entries, reduction,
                                             {{table.dtype, nullptr, table.rows, 0}}, out));
      return failed;
    }
    return call.engine().SegmentReduce(entries, reduction, table, out);
  }

  Status BoundRows(const Inference& op, int64_t* rows) const override {
    if (num_segments_.count > 0) return Kernel::BoundRows(op, rows);
    if (const tf::Tensor* ids = op.Value(segment_ids_.first)) {
      return CountSortedSegments(FlatIndices(*ids), rows);
    }
    return CannotCompile("the number of segments depends on the values of segment_ids. ",
                         kVariant == Variant::kSorted
                             ? "Use unsorted_segment_* or segment_reduce, which take num_segments "
                               "and are as fast on sorted ids"
                             : "Pass num_segments");
  }

  const tf::DataType dtype_ = Attr<tf::DataType>("T");
  Reduction reduction_;
  const Argument data_ = Find("data");
  const Argument segment_ids_ = Find("segment_ids");
  const Argument num_segments_ = Find("num_segments");
  const Argument indices_ = Find("indices");
  const Argument weights_ = Find("weights");
  const Argument empty_value_ = Find("empty_value");
  const Argument plan_ = Find("plan");
  const Argument plan_weights_ = Find("plan_weights");
  const Argument transposed_ = Find("transposed_plan");
};

#define SEGMENT_SIGNATURE                       \
  Input("segment_ids: Tsegmentids")             \
      .Output("output: T")                      \
      .Attr("T: " SEGOPS_NUMBER_TYPES)          \
      .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES) \
      .Attr("combiner: string = 'sum'")

REGISTER_OP("Segops>SortedSegmentReduce")
    .Input("data: T")
    .SEGMENT_SIGNATURE.SetShapeFn(ShapeFunction<InferSegments<Variant::kSorted>>);
SEGOPS_REGISTER_KERNEL("Segops>SortedSegmentReduce", SegmentKernel<Variant::kSorted>, Traits());

REGISTER_OP("Segops>UnsortedSegmentReduce")
    .Input("data: T")
    .SEGMENT_SIGNATURE.Input("num_segments: Tnumsegments")
    .Attr("Tnumsegments: {int32, int64}")
    .SetShapeFn(ShapeFunction<InferSegments<Variant::kUnsorted>>);
SEGOPS_REGISTER_KERNEL("Segops>UnsortedSegmentReduce", SegmentKernel<Variant::kUnsorted>,
                       Traits().Sizes({"num_segments"}));

// The unsorted mean of integers gives floats, as stock's does.
REGISTER_OP("Segops>UnsortedIntegerMean")
    .Input("data: T")
    .Input("segment_ids: Tsegmentids")
    .Input("num_segments: Tnumsegments")
    .Output("output: Tout")
    .Attr("T: {" SEGOPS_INTEGER_TYPES "}")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .Attr("Tnumsegments: {int32, int64}")
    .Attr("Tout: {float, double}")
    .SetShapeFn(ShapeFunction<InferSegments<Variant::kIntegerMean>>);
SEGOPS_REGISTER_KERNEL("Segops>UnsortedIntegerMean", SegmentKernel<Variant::kIntegerMean>,
                       Traits().Sizes({"num_segments"}));

#define SPARSE_SIGNATURE(type)                                                 \
  Input("data: " type)                                                         \
      .SEGMENT_SIGNATURE.SEGOPS_OPTIONAL_INPUT("num_segments", "Tnumsegments") \
      .Input("indices: Tindices")                                              \
      .Attr("Tnumsegments: {int32, int64} = DT_INT32")                         \
      .Attr("Tindices: " SEGOPS_INDEX_TYPES)                                   \
      .Attr("sparse_gradient: bool = false")
SEGOPS_REGISTER_WITH_RESOURCE_TWIN("SparseSegmentReduce", SPARSE_SIGNATURE,
                                   InferSegments<Variant::kSparse>, SegmentKernel<Variant::kSparse>,
                                   Traits().Sizes({"num_segments"}));

#define GENERAL_SIGNATURE(type)                              \
  Input("data: num_shards * " type)                          \
      .SEGMENT_SIGNATURE.Input("num_segments: Tnumsegments") \
      .SEGOPS_OPTIONAL_INPUT("indices", "Tindices")          \
      .SEGOPS_OPTIONAL_INPUT("weights", "Tweights")          \
      .SEGOPS_OPTIONAL_INPUT("empty_value", "Tempty")        \
      .Attr("num_shards: int >= 1")                          \
      .Attr("Tnumsegments: {int32, int64}")                  \
      .Attr("Tindices: " SEGOPS_INDEX_TYPES)                 \
      .Attr("Tweights: " SEGOPS_WEIGHT_TYPES)                \
      .Attr("Tempty: type = DT_FLOAT")                       \
      .Attr("sparse_gradient: bool = false")
SEGOPS_REGISTER_WITH_RESOURCE_TWIN("SegmentReduce", GENERAL_SIGNATURE,
                                   InferSegments<Variant::kGeneral>,
                                   SegmentKernel<Variant::kGeneral>,
                                   Traits().Sizes({"num_segments"}).OnHost({"empty_value"}));

REGISTER_OP("Segops>PlannedReduce")
    .GENERAL_SIGNATURE("T")
    .SEGOPS_PLAN_INPUTS.SetShapeFn(ShapeFunction<InferSegments<Variant::kGeneral>>);
SEGOPS_REGISTER_KERNEL("Segops>PlannedReduce", SegmentKernel<Variant::kGeneral>,
                       Traits().Sizes({"num_segments"}).OnHost({"empty_value"}));

}  // namespace
}  // namespace segops
