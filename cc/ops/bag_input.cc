#include "cc/ops/bag_input.h"

namespace segops {
namespace {

Bags::Layout LayoutOf(std::string_view name) {
  return name == "padded" || name == "single" ? Bags::Layout::kPadded
         : name == "ragged"                   ? Bags::Layout::kRagged
                                              : Bags::Layout::kSparse;
}

// `op` is a Call or an Inference.
template <class Op>
Status FindShapes(Op& op, const BagArguments& arguments, OptionalShape* dense_shape,
                  PartialShape* bags) {
  if (arguments.dense_shape.count > 0) {
    SEGOPS_TRY(op.Sizes(arguments.dense_shape, &dense_shape->emplace()));
  }
  return BagArrayShape(
      {LayoutOf(arguments.layout),
       arguments.layout == "sparse_rows" || arguments.layout == "single", op.Dims(arguments.ids),
       op.OptionalDims(arguments.partition), *dense_shape, op.OptionalDims(arguments.weights),
       op.OptionalDims(arguments.weight_partition)},
      bags);
}

}  // namespace

Status OptionalId(const char* name, const std::vector<int64_t>& ids, std::optional<int64_t>* id) {
  if (ids.size() > 1) return InvalidArgument(name, " takes at most one id");
  if (!ids.empty()) *id = ids[0];
  return {};
}

Status InferBagArray(const Inference& op, const BagArguments& arguments, PartialShape* bags) {
  OptionalShape dense_shape;
  return FindShapes(op, arguments, &dense_shape, bags);
}

Status BagInput::Read(Call& call, const BagArguments& arguments, const BagRules& rules,
                      int64_t num_rows) {
  SEGOPS_TRY(FindShapes(call, arguments, &dense_shape_, &shape));
  bags.layout = LayoutOf(arguments.layout);
  const bool padded = bags.layout == Bags::Layout::kPadded;
  const bool sparse = bags.layout == Bags::Layout::kSparse;
  bags.ids = call.Indices(arguments.ids, padded ? "ids" : "ids.values");
  if (arguments.ids_name != nullptr) bags.ids.name = arguments.ids_name;
  bags.partition = call.Indices(arguments.partition, sparse ? "ids.indices" : "ids.row_splits");
  if (sparse) bags.dense_shape = dense_shape_->dims;
  bags.shape = shape.dims;
  bags.weights = call.WeightsOf(arguments.weights, arguments.ids);
  bags.filter = rules.filter;
  bags.filter.positive_weights_only &= bags.weights.present();
  if (rules.ignore_bad_ids) {
    bags.filter.min_id = 0;
    bags.filter.max_id = num_rows - 1;
  }
  SEGOPS_TRY(CountElements("the shape of the bags", bags.shape, &bags.num_bags));
  return call.engine().CheckEqual(
      call.Indices(arguments.weight_partition, sparse ? "weights.indices" : "weights.row_splits"),
      bags.partition);
}

}  // namespace segops
