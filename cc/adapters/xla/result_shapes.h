// The shapes that XLA must know of an op's outputs, from the op's own shape function.
#pragma once

#include <optional>
#include <vector>

#include "cc/ops/kernel.h"

namespace segops {

// An axis that is unknown in `exact` is dynamic, and at most as long as in `bounds`.
struct BoundedShape {
  PartialShape exact;
  PartialShape bounds;
};

// An input's value if it is constant, or else an upper bound of it, or neither.
struct KnownValue {
  std::optional<tf::Tensor> value;
  bool is_bound = false;
};

// `resolve` is asked only for the inputs whose values the shape function looks at.
Status InferResults(const Kernel& kernel, const std::vector<BoundedShape>& inputs,
                    FunctionRef<KnownValue(int input)> resolve, std::vector<BoundedShape>* results);

}  // namespace segops
