#pragma once

#include <optional>
#include <vector>

#include "cc/ops/call.h"

namespace segops {

// Stock's RaggedTensorToTensor for row splits and a scalar filler, where only the second of `sizes`
// may differ from the input's. A size of -1 is open. Gives nothing for any other input.
std::optional<tf::Tensor> PadRows(Call& call, const std::vector<int64_t>& sizes,
                                  const tf::Tensor& values, const tf::Tensor& filler,
                                  const tf::Tensor& splits);

}  // namespace segops
