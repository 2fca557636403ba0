// The lookups of several features in one op, which saves the dispatch of one for each.
#include "cc/ops/bag_input.h"
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

struct Feature {
  std::string name;
  int table;
  Combiner combiner;
  BagArguments arguments;
};

// Each list of inputs has an item for the features that need one, in their order.
Status ListFeatures(FunctionRef<const tf::AttrValue&(const char*)> attr,
                    std::vector<Feature>* features) {
  const auto list = [&](const char* name) -> auto& { return attr(name).list(); };
  const int count = list("Tids").type_size(), num_tables = attr("num_tables").i();
  for (int64_t size : {int64_t{list("feature_names").s_size()}, int64_t{list("layouts").s_size()},
                       int64_t{list("feature_tables").i_size()}, int64_t{list("weighted").b_size()},
                       int64_t{list("combiners").s_size()}, attr("num_features").i()}) {
    if (size != count) return InvalidArgument("each feature needs one of each attribute");
  }

  Argument lists[] = {{"partition"}, {"dense_shape"}, {"weights"}, {"weight_partition"}};
  const char* lengths[] = {"num_partitions", "num_dense_shapes", "num_weights",
                           "num_weight_partitions"};
  for (int i = 0, first = num_tables + count; i < 4; first += lists[i++].count) {
    lists[i].first = first;
    lists[i].count = attr(lengths[i]).i();
  }
  const auto take = [](Argument& rest, bool needed) {
    rest.count -= needed;
    return Argument{rest.name, std::exchange(rest.first, rest.first + needed), needed};
  };

  for (int i = 0; i < count; ++i) {
    const std::string& layout = list("layouts").s(i);
    const bool partitioned = layout != "padded", weighted = list("weighted").b(i);
    const int64_t table = list("feature_tables").i(i);
    if (table < 0 || table >= num_tables) {
      return InvalidArgument("feature_tables[", i, "] = ", table, " is not in [0, ", num_tables,
                             ")");
    }
    Combiner combiner;
    SEGOPS_TRY(ParseCombiner(list("combiners").s(i), &combiner));
    features->push_back({list("feature_names").s(i),
                         static_cast<int>(table),
                         combiner,
                         {layout,
                          {"ids", num_tables + i, 1},
                          take(lists[0], partitioned),
                          take(lists[1], partitioned && layout != "ragged"),
                          take(lists[2], weighted),
                          take(lists[3], weighted && partitioned)}});
  }
  for (const Argument& rest : lists) {
    if (rest.count != 0) return InvalidArgument("the features need another number of ", rest.name);
  }
  return {};
}

Status Naming(const Feature& feature, Status status) {
  if (status.code() != Status::Code::kInvalidArgument) return status;
  return InvalidArgument("feature '", feature.name, "': ", status.message());
}

Status InferCollection(const Inference& op) {
  std::vector<Feature> features;
  SEGOPS_TRY(ListFeatures([&](const char* name) -> auto& { return op.RawAttr(name); }, &features));
  const std::vector<PartialShape> tables = op.TableDims("tables");
  for (size_t i = 0; i < features.size(); ++i) {
    PartialShape bags, row;
    SEGOPS_TRY(RowShape("a table", {tables[features[i].table]}, &row));
    SEGOPS_TRY(Naming(features[i], InferBagArray(op, features[i].arguments, &bags)));
    SEGOPS_TRY(op.SetOutput(i, bags.Then(row)));
  }
  return {};
}

class CollectionKernel : public Kernel {
 public:
  explicit CollectionKernel(const Node& node) : Kernel(node) {
    Require(ListFeatures([&](const char* name) -> auto& { return node.def.attr().at(name); },
                         &features_));
    Require(OptionalId("padding_id", Attr<std::vector<int64_t>>("padding_id"),
                       &rules_.filter.padding_id));
    rules_.ignore_bad_ids = IgnoresBadIndices();
  }

 private:
  Status Run(Call& call) const override {
    TableInput tables;
    SEGOPS_TRY(tables.Open(call, tables_, output_type(0)));
    for (size_t i = 0; i < features_.size(); ++i) {
      SEGOPS_TRY(Naming(features_[i], LookUp(call, i, tables.tensor(features_[i].table))));
    }
    return {};
  }

  Status LookUp(Call& call, int index, const tf::Tensor& table) const {
    PartialShape row;
    BagInput input;
    Matrix out;
    SEGOPS_TRY(RowShape("a table", {DimsOf(table)}, &row));
    SEGOPS_TRY(input.Read(call, features_[index].arguments, rules_, table.dim_size(0)));
    SEGOPS_TRY(call.AllocateRows(index, input.shape, row, &out));
    return call.engine().EmbeddingBag(input.bags, {features_[index].combiner},
                                      {MatrixOf(table, table.dim_size(0), out.cols)}, out);
  }

  std::vector<Feature> features_;
  BagRules rules_;
  const Argument tables_ = Find("tables");
};

#define COLLECTION_SIGNATURE(type)                               \
  Input("tables: num_tables * " type)                            \
      .Input("ids: Tids")                                        \
      .Input("partitions: num_partitions * int64")               \
      .Input("dense_shapes: num_dense_shapes * int64")           \
      .Input("weights: num_weights * Tweights")                  \
      .Input("weight_partitions: num_weight_partitions * int64") \
      .Output("outputs: num_features * T")                       \
      .Attr("T: {" SEGOPS_FLOAT_TYPES "}")                       \
      .Attr("Tids: list({int16, int32, int64}) >= 1")            \
      .Attr("Tweights: " SEGOPS_WEIGHT_TYPES)                    \
      .Attr("num_tables: int >= 1")                              \
      .Attr("num_features: int >= 1")                            \
      .Attr("num_partitions: int >= 0")                          \
      .Attr("num_dense_shapes: int >= 0")                        \
      .Attr("num_weights: int >= 0")                             \
      .Attr("num_weight_partitions: int >= 0")                   \
      .Attr("feature_names: list(string)")                       \
      .Attr("feature_tables: list(int)")                         \
      .Attr("layouts: list(" SEGOPS_BAG_LAYOUTS ")")             \
      .Attr("combiners: list(string)")                           \
      .Attr("weighted: list(bool)")                              \
      .Attr("padding_id: list(int) = []")                        \
      .Attr("bad_indices_policy: " SEGOPS_POLICIES)

SEGOPS_REGISTER_WITH_RESOURCE_TWIN("EmbeddingBagCollection", COLLECTION_SIGNATURE, InferCollection,
                                   CollectionKernel, Traits().Sizes({"dense_shapes"}));

}  // namespace
}  // namespace segops
