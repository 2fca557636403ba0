// The inputs and attributes of an op that takes several arrays of bags, each for one of its tables.
#pragma once

#include "cc/ops/bag_input.h"

namespace segops {

// Each list of inputs has an item for the features that need one, in their order.
#define SEGOPS_FEATURE_INPUTS                          \
  Input("ids: Tids")                                   \
      .Input("partitions: num_partitions * int64")     \
      .Input("dense_shapes: num_dense_shapes * int64") \
      .Input("weights: num_weights * Tweights")        \
      .Attr("Tids: list({int16, int32, int64}) >= 1")  \
      .Attr("Tweights: " SEGOPS_WEIGHT_TYPES)          \
      .Attr("num_tables: int >= 1")                    \
      .Attr("num_partitions: int >= 0")                \
      .Attr("num_dense_shapes: int >= 0")              \
      .Attr("num_weights: int >= 0")                   \
      .Attr("feature_tables: list(int)")               \
      .Attr("combiners: list(string)")                 \
      .Attr("weighted: list(bool)")

struct Feature {
  int table;
  Combiner combiner;
  BagArguments arguments;
};

using AttrFinder = FunctionRef<const tf::AttrValue&(const char*)>;

// `first` is the position of the ids among the op's inputs. After the weights come as many
// partitions of theirs as `weight_partitions`, if the op has those.
Status ListFeatures(AttrFinder attr, int first, std::optional<int> weight_partitions,
                    std::vector<Feature>* features);

// Requires each size to be `count`.
Status RequireOneEach(std::initializer_list<int64_t> sizes, int64_t count);

}  // namespace segops
