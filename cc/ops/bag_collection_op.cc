// The lookups of several features in one op, whose threads share out the features.
//
// `num_features` is the number of outputs: one for each feature, or with `concatenate`, one in
// which their columns lie side by side. The ids of a feature that is `keyed` are rows that were
// found for keys, with -1 for padding, so `padding_id` does not apply to them.
#include "cc/core/checks.h"
#include "cc/ops/features.h"
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

struct Collection {
  Status Parse(AttrFinder attr) {
    SEGOPS_TRY(
        ListFeatures(attr, attr("num_tables").i(), attr("num_weight_partitions").i(), &features));
    const int count = features.size();
    const auto &given = attr("feature_names").list(), &keyed = attr("keyed").list();
    concatenates = attr("concatenate").b();
    SEGOPS_TRY(
        RequireOneEach({given.s_size(), keyed.b_size() == 0 ? count : keyed.b_size()}, count));
    SEGOPS_TRY(RequireOneEach({attr("num_features").i()}, concatenates ? 1 : count));
    const auto& padding = attr("padding_id").list().i();
    BagRules usual, for_keys;
    for_keys.filter.min_id = 0;
    usual.ignore_bad_ids = attr("bad_indices_policy").s() == "IGNORE";
    SEGOPS_TRY(
        OptionalId("padding_id", {padding.begin(), padding.end()}, &usual.filter.padding_id));
    for (int i = 0; i < count; ++i) {
      names.push_back(Concat("feature '", given.s(i), "'"));
      rules.push_back(i < keyed.b_size() && keyed.b(i) ? for_keys : usual);
    }
    return {};
  }

  // Takes feature `i` into the shape of the concatenation's bags, and into its width.
  Status Join(int i, const PartialShape& own_bags, const PartialShape& row, PartialShape* bags,
              int64_t* width) const {
    SEGOPS_TRY(Naming(names[i], RequireRank("a row of a table to concatenate", row, 1)));
    const bool is_known = *width != kUnknown && row.dim(0) != kUnknown;
    if (!is_known) {
      *width = kUnknown;
    } else if (__builtin_add_overflow(*width, row.dim(0), width)) {
      return InvalidArgument("the tables are too wide to concatenate");
    }
    return Naming(names[i], MergeShape("the bags before it", bags, "its array of bags", own_bags));
  }

  std::vector<Feature> features;
  std::vector<std::string> names;
  std::vector<BagRules> rules;
  bool concatenates = false;
};

Status InferCollection(const Inference& op) {
  Collection collection;
  SEGOPS_TRY(collection.Parse([&](const char* name) -> auto& { return op.RawAttr(name); }));
  const std::vector<PartialShape> tables = op.TableDims("tables");
  PartialShape all_bags = PartialShape::Unranked();
  int64_t width = 0;
  for (size_t i = 0; i < collection.features.size(); ++i) {
    const Feature& feature = collection.features[i];
    PartialShape bags, row;
    SEGOPS_TRY(RowShape("a table", {tables[feature.table]}, &row));
    SEGOPS_TRY(Naming(collection.names[i], InferBagArray(op, feature.arguments, &bags)));
    SEGOPS_TRY(collection.concatenates ? collection.Join(i, bags, row, &all_bags, &width)
                                       : op.SetOutput(i, bags.Then(row)));
  }
  return collection.concatenates ? op.SetOutput(0, all_bags.Then({{width}})) : Status();
}

class CollectionKernel : public Kernel {
 public:
  explicit CollectionKernel(const Node& node) : Kernel(node) {
    Require(collection_.Parse([&](const char* name) -> auto& { return node.def.attr().at(name); }));
  }

 private:
  Status Run(Call& call) const override {
    TableInput tables;
    SEGOPS_TRY(tables.Open(call, tables_, output_type(0)));
    const int count = collection_.features.size();
    std::vector<BagInput> inputs(count);
    std::vector<FeatureLookup> lookups(count);
    PartialShape all_bags = PartialShape::Unranked();
    int64_t width = 0;
    for (int i = 0; i < count; ++i) {
      const Feature& feature = collection_.features[i];
      const tf::Tensor& table = tables.tensor(feature.table);
      const std::string& name = collection_.names[i];
      PartialShape row;
      int64_t cols;
      SEGOPS_TRY(RowShape("a table", {DimsOf(table)}, &row));
      SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
      SEGOPS_TRY(Naming(
          name, inputs[i].Read(call, feature.arguments, collection_.rules[i], table.dim_size(0))));
      lookups[i] = {
          name, inputs[i].bags, feature.combiner, {MatrixOf(table, table.dim_size(0), cols)}, {}};
      SEGOPS_TRY(collection_.concatenates
                     ? collection_.Join(i, inputs[i].shape, row, &all_bags, &width)
                     : call.AllocateRows(i, inputs[i].shape, row, &lookups[i].out));
    }
    if (collection_.concatenates) {
      Matrix all;
      SEGOPS_TRY(call.AllocateRows(0, all_bags, {{width}}, &all));
      int64_t first = 0;
      for (FeatureLookup& lookup : lookups) {
        lookup.out = all.columns(first, lookup.table.cols);
        first += lookup.table.cols;
      }
    }
    return call.engine().LookUpFeatures(lookups);
  }

  Collection collection_;
  const Argument tables_ = Find("tables");
};

#define COLLECTION_SIGNATURE(type)                                                     \
  Input("tables: num_tables * " type)                                                  \
      .SEGOPS_FEATURE_INPUTS.Input("weight_partitions: num_weight_partitions * int64") \
      .Output("outputs: num_features * T")                                             \
      .Attr("T: {" SEGOPS_FLOAT_TYPES "}")                                             \
      .Attr("num_features: int >= 1")                                                  \
      .Attr("num_weight_partitions: int >= 0")                                         \
      .Attr("feature_names: list(string)")                                             \
      .Attr("layouts: list({" SEGOPS_BAG_LAYOUTS "})")                                 \
      .Attr("padding_id: list(int) = []")                                              \
      .Attr("bad_indices_policy: " SEGOPS_POLICIES)                                    \
      .Attr("keyed: list(bool) = []")                                                  \
      .Attr("concatenate: bool = false")

SEGOPS_REGISTER_WITH_RESOURCE_TWIN("EmbeddingBagCollection", COLLECTION_SIGNATURE, InferCollection,
                                   CollectionKernel, Traits().Sizes({"dense_shapes"}));

}  // namespace
}  // namespace segops
