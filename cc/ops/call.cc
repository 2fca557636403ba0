#include "cc/ops/call.h"

#include "cc/core/checks.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace segops {

Status FromTf(const absl::Status& status) {
  if (status.ok()) return {};
  return {static_cast<Status::Code>(status.code()), std::string(status.message())};
}

absl::Status ToTf(const Status& status) {
  if (status.ok()) return absl::OkStatus();
  return {static_cast<absl::StatusCode>(status.code()), status.message()};
}

PartialShape DimsOf(const tf::Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return {{sizes.begin(), sizes.end()}};
}

IndexArray FlatIndices(const tf::Tensor& tensor) {
  return {tensor.data(), tensor.NumElements(), tf::DataTypeSize(tensor.dtype())};
}

DType EngineType(tf::DataType dtype) {
  // In the order of DType.
  static constexpr tf::DataType kTypes[] = {
      tf::DT_HALF,       tf::DT_BFLOAT16, tf::DT_FLOAT,  tf::DT_DOUBLE, tf::DT_COMPLEX64,
      tf::DT_COMPLEX128, tf::DT_INT8,     tf::DT_INT16,  tf::DT_INT32,  tf::DT_INT64,
      tf::DT_UINT8,      tf::DT_UINT16,   tf::DT_UINT32, tf::DT_UINT64};
  return static_cast<DType>(std::find(std::begin(kTypes), std::end(kTypes), dtype) - kTypes);
}

ConstMatrix MatrixOf(const tf::Tensor& tensor, int64_t rows, int64_t cols) {
  return {EngineType(tensor.dtype()), static_cast<const char*>(tensor.data()), rows, cols};
}

Matrix MatrixOf(tf::Tensor* tensor, int64_t rows, int64_t cols) {
  return {EngineType(tensor->dtype()), static_cast<char*>(tensor->data()), rows, cols};
}

OptionalShape Call::OptionalDims(const Argument& argument) const {
  return argument.count == 0 ? OptionalShape() : Dims(argument);
}

IndexArray Call::Indices(const Argument& argument, const char* name) {
  if (argument.count == 0) return {};
  const tf::Tensor& tensor = Input(argument);
  shapes_.push_back(DimsOf(tensor).dims);
  return {tensor.data(), tensor.NumElements(), tf::DataTypeSize(tensor.dtype()),
          name ? name : argument.name, shapes_.back()};
}

Weights Call::WeightsOf(const Argument& argument, const Argument& ids) const {
  if (argument.count == 0) return {};
  const tf::Tensor& weights = Input(argument);
  const int rank = Input(ids).dims();
  return {weights.data(), tf::DataTypeSize(weights.dtype()),
          weights.dims() > rank ? weights.dim_size(rank) : 1};
}

Status Call::Size(const Argument& argument, int64_t* size) {
  const tf::Tensor& tensor = Input(argument);
  SEGOPS_TRY(RequireRank(argument.name, DimsOf(tensor), 0));
  *size = FlatIndices(tensor)[0];
  return RequireNotNegative(argument.name, *size);
}

Status Call::Sizes(const Argument& argument, PartialShape* sizes) {
  SEGOPS_TRY(RequireRank(argument.name, Dims(argument), 1));
  const auto* values = static_cast<const int64_t*>(Input(argument).data());
  *sizes = {{values, values + Input(argument).NumElements()}};
  return RequireNotNegative(argument.name, sizes->dims);
}

bool Call::IsAnyOutputUsed() const {
  if (context() == nullptr) return true;
  for (int i = 0; i < context()->num_outputs(); ++i) {
    if (context()->output_required(i)) return true;
  }
  return false;
}

Status Call::AllocateOutput(int index, const PartialShape& shape, tf::Tensor** tensor) {
  int64_t count;
  tf::TensorShape tensor_shape;
  SEGOPS_TRY(CountElements("the output shape", shape.dims, &count));
  // Near 2^64 bytes, TensorFlow's allocator overflows and returns a small block.
  if (count > int64_t{1} << 56) {
    return {Status::Code::kOutOfMemory,
            Concat("cannot allocate an output of shape ", shape.ToString())};
  }
  SEGOPS_TRY(FromTf(tf::TensorShape::BuildTensorShape(shape.dims, &tensor_shape)));
  return NewOutput(index, tensor_shape, tensor);
}

Status Call::AllocateRows(int index, const PartialShape& leading, const PartialShape& row,
                          Matrix* matrix) {
  tf::Tensor* tensor;
  int64_t rows, cols;
  SEGOPS_TRY(CountElements("the output shape", leading.dims, &rows));
  SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
  SEGOPS_TRY(AllocateOutput(index, leading.Then(row), &tensor));
  *matrix = MatrixOf(tensor, rows, cols);
  return {};
}

Status Call::AllocateVector(int index, int64_t size, void** data) {
  tf::Tensor* tensor;
  SEGOPS_TRY(AllocateOutput(index, {{size}}, &tensor));
  *data = tensor->data();
  return {};
}

Status Call::OutputSizes(int index, Shape sizes) {
  void* data;
  SEGOPS_TRY(AllocateVector(index, sizes.size(), &data));
  std::copy(sizes.begin(), sizes.end(), static_cast<int64_t*>(data));
  return {};
}

}  // namespace segops
