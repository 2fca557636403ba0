// The fused lookup, and the op from which its gradient learns each id's bag.
#include "cc/ops/bag_input.h"
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

// `first` is the position of the ids among the op's inputs.
BagArguments FindArguments(const Inference& op, int first) {
  const auto next = [&](const char* name) {
    const int count = op.AllDims(name).size();
    return Argument{name, std::exchange(first, first + count), count};
  };
  return {op.Attr<std::string>("layout"),
          next("ids"),
          next("partition"),
          next("dense_shape"),
          next("weights"),
          next("weight_partition")};
}

Status InferEmbeddingBag(const Inference& op) {
  const std::vector<PartialShape> params = op.TableDims("params");
  PartialShape bags, row;
  SEGOPS_TRY(RowShape("params", params, &row));
  SEGOPS_TRY(InferBagArray(op, FindArguments(op, params.size()), &bags));
  return op.SetOutput(0, bags.Then(row));
}

Status InferBagOfEachId(const Inference& op) {
  PartialShape bags;
  SEGOPS_TRY(InferBagArray(op, FindArguments(op, 1), &bags));
  return op.SetOutput(0, op.Dims("ids"));
}

class BagKernel : public Kernel {
 public:
  explicit BagKernel(const Node& node) : Kernel(node) {
    if (Attr<bool>("drop_negative_ids")) rules_.filter.min_id = 0;
    rules_.filter.padding_id = IdAttr("padding_id");
    rules_.filter.positive_weights_only = Attr<bool>("positive_weights_only");
    rules_.ignore_bad_ids = IgnoresBadIndices();
  }

 protected:
  std::optional<int64_t> IdAttr(const char* name) {
    std::optional<int64_t> id;
    Require(OptionalId(name, Attr<std::vector<int64_t>>(name), &id));
    return id;
  }

  BagRules rules_;
  const BagArguments arguments_{
      Attr<std::string>("layout"), Find("ids"),     Find("partition"),
      Find("dense_shape"),         Find("weights"), Find("weight_partition")};
};

class EmbeddingBagKernel : public BagKernel {
 public:
  using BagKernel::BagKernel;

 private:
  Status Run(Call& call) const override {
    TableInput params;
    PartialShape row;
    Table table;
    SEGOPS_TRY(params.Open(call, params_, output_type(0)));
    SEGOPS_TRY(RowShape("params", params.Dims(), &row));
    SEGOPS_TRY(params.View(row, &table));

    BagInput input;
    SEGOPS_TRY(input.Read(call, arguments_, rules_, table.rows));
    input.bags.default_id = default_id_;

    Reduction reduction{combiner_};
    if (max_norm_.count > 0) {
      SEGOPS_TRY(RequireRank("max_norm", call.Dims(max_norm_), 0));
      reduction.max_norm = *static_cast<const double*>(call.Input(max_norm_).data());
    }

    Matrix out;
    SEGOPS_TRY(call.AllocateRows(0, input.shape, row, &out));
    return call.engine().EmbeddingBag(input.bags, reduction, table, out);
  }

  const Combiner combiner_ = CombinerAttr();
  const std::optional<int64_t> default_id_ = IdAttr("default_id");
  const Argument params_ = Find("params");
  const Argument max_norm_ = Find("max_norm");
};

class BagOfEachIdKernel : public BagKernel {
 public:
  using BagKernel::BagKernel;

 private:
  Status Run(Call& call) const override {
    int64_t num_rows;
    BagInput input;
    tf::Tensor* output;
    SEGOPS_TRY(call.Size(num_rows_, &num_rows));
    SEGOPS_TRY(input.Read(call, arguments_, rules_, num_rows));
    if (checks_ids_) {
      // A lookup with no columns only checks.
      SEGOPS_TRY(call.engine().EmbeddingBag(input.bags, {}, {{dtype_, nullptr, num_rows, 0}},
                                            {dtype_, nullptr, input.bags.num_bags, 0}));
    }
    const Shape ids = input.bags.ids.shape;
    SEGOPS_TRY(call.AllocateOutput(0, {{ids.begin(), ids.end()}}, &output));
    return call.engine().BagOfEachId(input.bags, static_cast<int64_t*>(output->data()));
  }

  const bool checks_ids_ = Attr<bool>("checks_ids");
  const DType dtype_ = EngineType(Attr<tf::DataType>("Tweights"));
  const Argument num_rows_ = Find("num_rows");
};

#define BAGS_SIGNATURE                                  \
  Input("ids: Tids")                                    \
      .SEGOPS_OPTIONAL_INPUT("partition", "Tpartition") \
      .SEGOPS_OPTIONAL_INPUT("dense_shape", "int64")    \
      .SEGOPS_OPTIONAL_INPUT("weights", "Tweights")     \
      .Attr("Tids: " SEGOPS_INDEX_TYPES)                \
      .Attr("Tpartition: " SEGOPS_INDEX_TYPES)          \
      .Attr("Tweights: " SEGOPS_WEIGHT_TYPES)           \
      .Attr("layout: {" SEGOPS_BAG_LAYOUTS "}")         \
      .Attr("padding_id: list(int) = []")               \
      .Attr("drop_negative_ids: bool = false")          \
      .Attr("positive_weights_only: bool = false")      \
      .Attr("bad_indices_policy: " SEGOPS_POLICIES)

#define EMBEDDING_BAG_SIGNATURE(type)                                               \
  Input("params: num_shards * " type)                                               \
      .BAGS_SIGNATURE.SEGOPS_OPTIONAL_INPUT("weight_partition", "Tweightpartition") \
      .SEGOPS_OPTIONAL_INPUT("max_norm", "double")                                  \
      .Output("output: T")                                                          \
      .Attr("num_shards: int >= 1")                                                 \
      .Attr("T: " SEGOPS_NUMBER_TYPES)                                              \
      .Attr("Tweightpartition: " SEGOPS_INDEX_TYPES)                                \
      .Attr("combiner: string = 'sum'")                                             \
      .Attr("default_id: list(int) = []")
SEGOPS_REGISTER_WITH_RESOURCE_TWIN("EmbeddingBag", EMBEDDING_BAG_SIGNATURE, InferEmbeddingBag,
                                   EmbeddingBagKernel,
                                   Traits().Sizes({"dense_shape"}).OnHost({"max_norm"}));

REGISTER_OP("Segops>BagOfEachId")
    .Input("num_rows: int64")
    .BAGS_SIGNATURE.Output("bag_numbers: int64")
    .Attr("checks_ids: bool = false")
    .SEGOPS_CHECKED_ATTRIBUTE.SetShapeFn(ShapeFunction<InferBagOfEachId>);
SEGOPS_REGISTER_KERNEL("Segops>BagOfEachId", BagOfEachIdKernel,
                       Traits().OnHost({"num_rows", "dense_shape"}).WithoutData());

}  // namespace
}  // namespace segops
