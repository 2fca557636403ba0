#include "cc/ops/features.h"

namespace segops {

Status RequireOneEach(std::initializer_list<int64_t> sizes, int64_t count) {
  for (int64_t size : sizes) {
    if (size != count) return InvalidArgument("each feature needs one of each attribute");
  }
  return {};
}

Status ListFeatures(AttrFinder attr, int first, std::optional<int> weight_partitions,
                    std::vector<Feature>* features) {
  const auto list = [&](const char* name) -> auto& { return attr(name).list(); };
  const int count = list("Tids").type_size(), num_tables = attr("num_tables").i();
  SEGOPS_TRY(RequireOneEach({list("layouts").s_size(), list("feature_tables").i_size(),
                             list("weighted").b_size(), list("combiners").s_size()},
                            count));

  Argument lists[] = {{"partition", 0, static_cast<int>(attr("num_partitions").i())},
                      {"dense_shape", 0, static_cast<int>(attr("num_dense_shapes").i())},
                      {"weights", 0, static_cast<int>(attr("num_weights").i())},
                      {"weight_partition", 0, weight_partitions.value_or(0)}};
  for (int i = 0, next = first + count; i < 4; next += lists[i++].count) lists[i].first = next;
  const auto take = [](Argument& rest, bool needed) {
    rest.count -= needed;
    return Argument{rest.name, std::exchange(rest.first, rest.first + needed), needed};
  };

  for (int i = 0; i < count; ++i) {
    const std::string& layout = list("layouts").s(i);
    const bool partitioned = layout != "padded" && layout != "single";
    const bool weighted = list("weighted").b(i);
    const int64_t table = list("feature_tables").i(i);
    if (table < 0 || table >= num_tables) {
      return InvalidArgument("feature_tables[", i, "] = ", table, " is not in [0, ", num_tables,
                             ")");
    }
    Combiner combiner;
    SEGOPS_TRY(ParseCombiner(list("combiners").s(i), &combiner));
    features->push_back({static_cast<int>(table),
                         combiner,
                         {layout,
                          {"ids", first + i, 1},
                          take(lists[0], partitioned),
                          take(lists[1], absl::StartsWith(layout, "sparse")),
                          take(lists[2], weighted),
                          take(lists[3], weighted && partitioned && weight_partitions)}});
  }
  for (const Argument& rest : lists) {
    if (rest.count != 0) return InvalidArgument("the features need another number of ", rest.name);
  }
  return {};
}

}  // namespace segops
