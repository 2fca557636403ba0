#include "cc/adapters/stock/ragged_to_dense.h"

#include <cstring>

#include "cc/adapters/stock/deferred.h"
#include "cc/core/checks.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {

std::optional<tf::Tensor> PadRows(Call& call, const std::vector<int64_t>& sizes,
                                  const tf::Tensor& values, const tf::Tensor& filler,
                                  const tf::Tensor& splits) {
  const IndexArray bounds = FlatIndices(splits);
  if (values.NumElements() == 0 || values.dims() == 0 || filler.dims() != 0 || splits.dims() != 1 ||
      bounds.size < 2 || !CheckRowSplits(bounds, values.dim_size(0)).ok()) {
    return {};
  }
  PartialShape own = PartialShape{{bounds.size - 1, 0}}.Then(DimsOf(values).From(1));
  if (sizes.size() != own.dims.size()) return {};
  for (int64_t row = 0; row < own.dim(0); ++row) {
    own.dims[1] = std::max(own.dim(1), bounds[row + 1] - bounds[row]);
  }
  if (sizes[1] > 0) own.dims[1] = sizes[1];
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != -1 && sizes[axis] != own.dim(axis)) return {};
  }
  tf::TensorShape shape;
  tf::Tensor dense;
  if (!tf::TensorShape::BuildTensorShape(own.dims, &shape).ok() ||
      !NewTensor(call, values.dtype(), shape, &dense).ok()) {
    return {};
  }

  const EmptyValue padding = EmptyValue::Copy(filler.data(), EngineType(filler.dtype()));
  const int64_t item_bytes = values.TotalBytes() / values.dim_size(0),
                row_bytes = own.dim(1) * item_bytes;
  const auto pad = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t bytes = std::min((bounds[row + 1] - bounds[row]) * item_bytes, row_bytes);
      char* target = static_cast<char*>(dense.data()) + row * row_bytes;
      std::memcpy(target, static_cast<char*>(values.data()) + bounds[row] * item_bytes, bytes);
      padding.Fill(target + bytes, row_bytes - bytes);
    }
    return Status();
  };
  if (!ForEachRange(*call.cpu(), own.dim(0), row_bytes + 32, pad).ok()) return {};
  return dense;
}

}  // namespace segops
