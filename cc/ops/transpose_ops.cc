// The ops behind the gradients of sums and means. With SegmentReduce they are closed under
// differentiation. An entry with a negative segment id is dropped.
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

// The gradient has a row per segment, so it is checked as a table that the segment ids index.
Status GradRowShape(const PartialShape& grad, const PartialShape& segment_ids,
                    const PartialShape& indices, const OptionalShape& weights, PartialShape* row) {
  return SegmentRowShape({{grad}, segment_ids, indices, weights, false, "grad"}, row);
}

template <bool kSparse>
Status InferTransposedSum(const Inference& op) {
  PartialShape row;
  int64_t num_rows;
  SEGOPS_TRY(GradRowShape(op.Dims("grad"), op.Dims("segment_ids"), op.Dims("indices"),
                          op.OptionalDims("weights"), &row));
  SEGOPS_TRY(op.Size("num_rows", 3, &num_rows));
  if (kSparse) SEGOPS_TRY(op.SetOutput(1, PartialShape::OfRank(1)));
  return op.SetOutput(0, PartialShape{{kSparse ? kUnknown : num_rows}}.Then(row));
}

Status InferUniqueRows(const Inference& op) {
  PartialShape entries = op.Dims("segment_ids");
  SEGOPS_TRY(MergeShape("segment_ids", &entries, "indices", op.Dims("indices")));
  SEGOPS_TRY(op.SetOutput(0, PartialShape::OfRank(1)));
  return op.SetOutput(1, entries);
}

// A dot for each entry, or for each entry and head.
Status DotsShape(const PartialShape& segment_ids, const PartialShape& grad, bool per_head,
                 PartialShape* dots) {
  *dots = segment_ids;
  if (!per_head) return {};
  SEGOPS_TRY(RequireRankAtLeast("grad", grad, 2));
  *dots = segment_ids.Then({{grad.dim(1)}});
  return {};
}

Status InferEntryDots(const Inference& op) {
  PartialShape dots;
  SEGOPS_TRY(DotsShape(op.Dims("segment_ids"), op.Dims("grad"), op.Attr<bool>("per_head"), &dots));
  return op.SetOutput(0, dots);
}

class EntriesKernel : public Kernel {
 public:
  using Kernel::Kernel;

  Status BoundRows(const Inference& op, int64_t* rows) const override {
    if (node().output_types.size() == 1) return Kernel::BoundRows(op, rows);
    int64_t num_rows;
    SEGOPS_TRY(op.Size("num_rows", num_rows_.first, &num_rows));
    SEGOPS_TRY(CountElements("segment_ids", op.Dims("segment_ids").dims, rows));
    if (num_rows != kUnknown) *rows = std::min(*rows, num_rows);
    return {};
  }

 protected:
  SegmentEntries Entries(Call& call) const {
    return {call.Indices(segment_ids_), call.Indices(indices_),
            call.WeightsOf(weights_, segment_ids_)};
  }

  Status ReadGrad(Call& call, PartialShape* row, ConstMatrix* grad) const {
    SEGOPS_TRY(GradRowShape(call.Dims(grad_), call.Dims(segment_ids_), call.Dims(indices_),
                            call.OptionalDims(weights_), row));
    int64_t cols;
    SEGOPS_TRY(CountElements("the row shape", row->dims, &cols));
    *grad = MatrixOf(call.Input(grad_), call.Input(grad_).dim_size(0), cols);
    return {};
  }

  const Argument grad_ = Find("grad");
  const Argument segment_ids_ = Find("segment_ids");
  const Argument indices_ = Find("indices");
  const Argument weights_ = Find("weights");
  const Argument num_rows_ = Find("num_rows");
};

template <bool kSparse>
class TransposedSumKernel : public EntriesKernel {
 public:
  using EntriesKernel::EntriesKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape row;
    ConstMatrix grad;
    int64_t num_rows;
    Matrix out;
    SEGOPS_TRY(ReadGrad(call, &row, &grad));
    SEGOPS_TRY(call.Size(num_rows_, &num_rows));
    if (!kSparse) {
      SEGOPS_TRY(call.AllocateRows(0, {{num_rows}}, row, &out));
      return call.engine().TransposedSum(Entries(call), grad, out);
    }
    const auto allocate = [&](int64_t count, void** rows, Matrix* values) {
      SEGOPS_TRY(call.AllocateRows(0, {{count}}, row, values));
      return call.AllocateVector(1, count, rows);
    };
    return call.engine().SparseTransposedSum(Entries(call), grad, num_rows, allocate);
  }
};

class UniqueRowsKernel : public EntriesKernel {
 public:
  using EntriesKernel::EntriesKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape entries = call.Dims(segment_ids_);
    int64_t num_rows;
    tf::Tensor* positions;
    SEGOPS_TRY(MergeShape("segment_ids", &entries, "indices", call.Dims(indices_)));
    SEGOPS_TRY(call.Size(num_rows_, &num_rows));
    SEGOPS_TRY(call.AllocateOutput(1, entries, &positions));
    return call.engine().UniqueRows(
        Entries(call), num_rows,
        [&](int64_t count, void** rows, Matrix*) { return call.AllocateVector(0, count, rows); },
        static_cast<int64_t*>(positions->data()));
  }
};

class EntryDotsKernel : public EntriesKernel {
 public:
  using EntriesKernel::EntriesKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape row, data_row, shape;
    ConstMatrix grad;
    TableInput data;
    Table table;
    tf::Tensor* dots;
    SEGOPS_TRY(ReadGrad(call, &row, &grad));
    SEGOPS_TRY(CheckReduction({}, grad.dtype, tf::DataTypeSize(output_type(0))));
    SEGOPS_TRY(data.Open(call, data_, input_type(0)));
    SEGOPS_TRY(RowShape("data", data.Dims(), &data_row));
    SEGOPS_TRY(MergeShape("a row of data", &data_row, "a row of grad", row));
    SEGOPS_TRY(data.View(row, &table));
    SEGOPS_TRY(DotsShape(call.Dims(segment_ids_), call.Dims(grad_), per_head_, &shape));
    SEGOPS_TRY(call.AllocateOutput(0, shape, &dots));
    return call.engine().EntryDots(Entries(call), per_head_ ? row.dim(0) : 1, table, grad,
                                   dots->data());
  }

  const bool per_head_ = Attr<bool>("per_head");
  const Argument data_ = Find("data");
};

Status InferDivided(const Inference& op) {
  SEGOPS_TRY(RequireRankAtLeast("grad", op.Dims("grad"), 1));
  return op.SetOutput(0, op.Dims("grad"));
}

class DivideByCountsKernel : public EntriesKernel {
 public:
  using EntriesKernel::EntriesKernel;

 private:
  Status Run(Call& call) const override {
    const PartialShape shape = call.Dims(grad_);
    Matrix out;
    SEGOPS_TRY(RequireRankAtLeast("grad", shape, 1));
    SEGOPS_TRY(call.AllocateRows(0, shape.First(1), shape.From(1), &out));
    return call.engine().DivideByCounts(call.Indices(segment_ids_), combiner_,
                                        MatrixOf(call.Input(grad_), out.rows, out.cols), out);
  }

  const Combiner combiner_ = CombinerAttr();
};

REGISTER_OP("Segops>DivideByCounts")
    .Input("grad: T")
    .Input("segment_ids: Tsegmentids")
    .Output("output: T")
    .Attr("T: {float, double}")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .Attr("combiner: {'mean', 'sqrtn'} = 'mean'")
    .SEGOPS_CHECKED_ATTRIBUTE.SetShapeFn(ShapeFunction<InferDivided>);
SEGOPS_REGISTER_KERNEL("Segops>DivideByCounts", DivideByCountsKernel, Traits());

// Rows are returned as Tindices, so that is never int16.
#define ENTRIES_SIGNATURE                       \
  Input("segment_ids: Tsegmentids")             \
      .Input("indices: Tindices")               \
      .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES) \
      .Attr("Tindices: {int32, int64}")

#define TRANSPOSED_SUM_SIGNATURE                    \
  Input("grad: T")                                  \
      .ENTRIES_SIGNATURE.Input("num_rows: int64")   \
      .SEGOPS_OPTIONAL_INPUT("weights", "Tweights") \
      .Output("values: T")                          \
      .Attr("T: " SEGOPS_NUMBER_TYPES)              \
      .Attr("Tweights: " SEGOPS_WEIGHT_TYPES)

REGISTER_OP("Segops>TransposedSum")
    .TRANSPOSED_SUM_SIGNATURE.SEGOPS_CHECKED_ATTRIBUTE.SetShapeFn(
        ShapeFunction<InferTransposedSum<false>>);
SEGOPS_REGISTER_KERNEL("Segops>TransposedSum", TransposedSumKernel<false>,
                       Traits().Sizes({"num_rows"}));

REGISTER_OP("Segops>SparseTransposedSum")
    .TRANSPOSED_SUM_SIGNATURE.Output("rows: Tindices")
    .SetShapeFn(ShapeFunction<InferTransposedSum<true>>);
SEGOPS_REGISTER_KERNEL("Segops>SparseTransposedSum", TransposedSumKernel<true>,
                       Traits().OnHost({"num_rows"}));

REGISTER_OP("Segops>UniqueRows")
    .ENTRIES_SIGNATURE.Input("num_rows: int64")
    .Output("rows: Tindices")
    .Output("positions: int64")
    .SetShapeFn(ShapeFunction<InferUniqueRows>);
SEGOPS_REGISTER_KERNEL("Segops>UniqueRows", UniqueRowsKernel,
                       Traits().OnHost({"num_rows"}).WithoutData());

REGISTER_OP("Segops>EntryDots")
    .Input("data: num_shards * T")
    .Input("grad: T")
    .ENTRIES_SIGNATURE.Output("dots: Tdots")
    .Attr("num_shards: int >= 1")
    .Attr("T: {" SEGOPS_FLOAT_TYPES "}")
    .Attr("Tdots: " SEGOPS_WEIGHT_TYPES)
    .Attr("sparse_gradient: bool = false")
    .Attr("per_head: bool = false")
    .SEGOPS_CHECKED_ATTRIBUTE.SetShapeFn(ShapeFunction<InferEntryDots>);
SEGOPS_REGISTER_KERNEL("Segops>EntryDots", EntryDotsKernel, Traits());

}  // namespace
}  // namespace segops
