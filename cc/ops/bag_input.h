// The inputs and attributes that describe one array of bags.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cc/ops/kernel.h"

namespace segops {

// A bag is each of 'single' ids, the last axis of 'padded' ids, a row of 'ragged' ids, the last
// axis of 'sparse' ids, or a slice along the first axis of 'sparse_rows' ids. `partition` holds row
// splits or sparse indices.
#define SEGOPS_BAG_LAYOUTS "'padded', 'ragged', 'sparse', 'sparse_rows', 'single'"

struct BagArguments {
  std::string layout;
  Argument ids;
  Argument partition;
  Argument dense_shape;
  Argument weights;
  Argument weight_partition;
  const char* ids_name = nullptr;  // For error messages, if not the usual one.
};

struct BagRules {
  EntryFilter filter;
  bool ignore_bad_ids = false;
};

// For an attribute that lists at most one id.
Status OptionalId(const char* name, const std::vector<int64_t>& ids, std::optional<int64_t>* id);

Status InferBagArray(const Inference& op, const BagArguments& arguments, PartialShape* bags);

class BagInput {
 public:
  BagInput() = default;
  BagInput(const BagInput&) = delete;  // `bags` points into the rest.

  Status Read(Call& call, const BagArguments& arguments, const BagRules& rules, int64_t num_rows);

  Bags bags;
  PartialShape shape;  // Of the array of bags.

 private:
  OptionalShape dense_shape_;
};

}  // namespace segops
