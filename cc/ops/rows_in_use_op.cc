// Copies the rows of a table that a lookup read, for a gradient that needs their values.
//
//   rows                  the distinct `indices` that count, in rising order
//   positions[i]          where indices[i] stands in `rows`, or -1
//   values                data[rows]
//
// With `segment_ids`, an index counts unless its id is negative. Without, it counts if it is a row
// of the table, is not the padding id and has no weight or a positive one; `kept` is then scratch.
// The lookup's `result` is an input only so that its gradient can find this op in a graph.
#include "cc/ops/bag_input.h"
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

// `op` is a Call or an Inference.
template <class Op, class Name>
Status EntriesShape(const Op& op, Name indices, Name segment_ids, Name weights,
                    PartialShape* entries) {
  *entries = op.Dims(indices);
  if (const OptionalShape shape = op.OptionalDims(segment_ids)) {
    SEGOPS_TRY(MergeShape("indices", entries, "segment_ids", *shape));
  }
  const OptionalShape shape = op.OptionalDims(weights);
  return shape ? MergeShape("indices", entries, "weights", *shape) : Status();
}

Status InferRowsInUse(const Inference& op) {
  PartialShape row, entries;
  SEGOPS_TRY(RowShape("data", op.TableDims("data"), &row));
  SEGOPS_TRY(EntriesShape(op, "indices", "segment_ids", "weights", &entries));
  SEGOPS_TRY(op.SetOutput(0, PartialShape::OfRank(1)));
  SEGOPS_TRY(op.SetOutput(1, entries));
  SEGOPS_TRY(op.SetOutput(2, PartialShape::OfRank(1).Then(row)));
  return op.SetOutput(3, op.OptionalDims("segment_ids") ? PartialShape{{0}} : entries);
}

// `shape` is [the number of bags, their length], and must outlast the result.
Bags PaddedBags(IndexArray ids, const int64_t (&shape)[2]) {
  Bags bags;
  bags.ids = ids;
  bags.ids.shape = {shape, 2};
  bags.shape = {shape, 1};
  bags.num_bags = shape[0];
  return bags;
}

class RowsInUseKernel : public Kernel {
 public:
  explicit RowsInUseKernel(const Node& node) : Kernel(node) {
    Require(OptionalId("padding_id", Attr<std::vector<int64_t>>("padding_id"), &padding_id_));
  }

 private:
  Status Run(Call& call) const override {
    // A graph runs this op, to order it before updates, whether or not it is differentiated.
    if (!call.IsAnyOutputUsed()) return {};
    TableInput data;
    PartialShape row, shape;
    Table table;
    SegmentEntries entries;
    tf::Tensor* positions;
    SEGOPS_TRY(data.Open(call, data_, output_type(2)));
    SEGOPS_TRY(RowShape("data", data.Dims(), &row));
    SEGOPS_TRY(data.View(row, &table));
    SEGOPS_TRY(EntriesShape(call, indices_, segment_ids_, weights_, &shape));
    SEGOPS_TRY(ListEntries(call, shape, table.rows, &entries));
    SEGOPS_TRY(call.AllocateOutput(1, shape, &positions));

    IndexArray rows;
    const auto allocate = [&](int64_t count, void** found, Matrix*) {
      SEGOPS_TRY(call.AllocateVector(0, count, found));
      rows = {*found, count, entries.rows.element_size};
      return Status();
    };
    SEGOPS_TRY(call.engine().UniqueRows(entries, table.rows, allocate,
                                        static_cast<int64_t*>(positions->data())));
    Matrix values;
    const int64_t one_each[] = {rows.size, 1};
    SEGOPS_TRY(call.AllocateRows(2, {{rows.size}}, row, &values));
    return call.engine().EmbeddingBag(PaddedBags(rows, one_each), {}, table, values);
  }

  Status ListEntries(Call& call, const PartialShape& shape, int64_t num_rows,
                     SegmentEntries* entries) const {
    tf::Tensor* kept;
    *entries = {call.Indices(segment_ids_), call.Indices(indices_)};
    const bool has_ids = entries->segment_ids.present();
    SEGOPS_TRY(call.AllocateOutput(3, has_ids ? PartialShape{{0}} : shape, &kept));
    if (has_ids) return {};
    const int64_t all_in_one[] = {1, entries->rows.size};
    Bags bag = PaddedBags(entries->rows, all_in_one);
    bag.weights = call.WeightsOf(weights_, indices_);
    bag.filter = {0, num_rows - 1, padding_id_, bag.weights.present()};
    entries->segment_ids = FlatIndices(*kept);
    return call.engine().BagOfEachId(bag, static_cast<int64_t*>(kept->data()));
  }

  Status BoundRows(const Inference& op, int64_t* rows) const override {
    int64_t num_rows = 0;
    for (const PartialShape& shard : op.AllDims("data")) num_rows += shard.dim(0);
    SEGOPS_TRY(CountElements("indices", op.Dims("indices").dims, rows));
    *rows = std::min(*rows, num_rows);
    return {};
  }

  std::optional<int64_t> padding_id_;
  const Argument data_ = Find("data");
  const Argument indices_ = Find("indices");
  const Argument segment_ids_ = Find("segment_ids");
  const Argument weights_ = Find("weights");
};

#define ROWS_IN_USE_SIGNATURE(type)                        \
  Input("data: num_shards * " type)                        \
      .Input("indices: Tindices")                          \
      .SEGOPS_OPTIONAL_INPUT("segment_ids", "Tsegmentids") \
      .SEGOPS_OPTIONAL_INPUT("weights", "Tweights")        \
      .Input("result: Tresult")                            \
      .Output("rows: Tindices")                            \
      .Output("positions: int64")                          \
      .Output("values: T")                                 \
      .Output("kept: int64")                               \
      .Attr("num_shards: int >= 1")                        \
      .Attr("T: " SEGOPS_NUMBER_TYPES)                     \
      .Attr("Tresult: " SEGOPS_NUMBER_TYPES)               \
      .Attr("Tindices: {int32, int64}")                    \
      .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)            \
      .Attr("Tweights: " SEGOPS_WEIGHT_TYPES)              \
      .Attr("padding_id: list(int) = []")
SEGOPS_REGISTER_WITH_RESOURCE_TWIN("RowsInUse", ROWS_IN_USE_SIGNATURE, InferRowsInUse,
                                   RowsInUseKernel, Traits().MayGoUnused());

}  // namespace
}  // namespace segops
