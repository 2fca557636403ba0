#include "cc/ops/table_input.h"

#include "tensorflow/core/framework/resource_mgr.h"

namespace segops {

Status FindVariable(Call& call, const tf::Tensor& handle,
                    tf::core::RefCountPtr<tf::Var>* variable) {
  SEGOPS_TRY(RequireRank("a variable handle", DimsOf(handle), 0));
  return FromTf(
      tf::LookupResource(call.context(), handle.scalar<tf::ResourceHandle>()(), variable));
}

Status CheckVariable(tf::Var& variable, tf::DataType dtype) {
  if (!variable.is_initialized) {
    return {Status::Code::kFailedPrecondition, "the variable is not initialised"};
  }
  if (variable.tensor()->dtype() == dtype) return {};
  return InvalidArgument("the variable holds ", tf::DataTypeString(variable.tensor()->dtype()),
                         ", not ", tf::DataTypeString(dtype));
}

TableInput::~TableInput() {
  for (tf::Var* variable : locked_) {
    exclusive_ ? variable->mu()->unlock() : variable->mu()->unlock_shared();
  }
}

Status TableInput::Open(Call& call, const Argument& argument, size_t num_first,
                        tf::DataType first_type, tf::DataType other_type) {
  if (call.Input(argument).dtype() == first_type) {
    for (int i = 0; i < argument.count; ++i) tensors_.push_back(&call.Input(argument, i));
    return {};
  }
  variables_.resize(argument.count);
  for (int i = 0; i < argument.count; ++i) {
    SEGOPS_TRY(FindVariable(call, call.Input(argument, i), &variables_[i]));
  }
  // TensorFlow locks several variables in the order of their addresses, each once.
  for (const auto& variable : variables_) locked_.push_back(variable.get());
  std::sort(locked_.begin(), locked_.end());
  locked_.erase(std::unique(locked_.begin(), locked_.end()), locked_.end());
  for (tf::Var* variable : locked_) {
    exclusive_ ? variable->mu()->lock() : variable->mu()->lock_shared();
  }
  for (const auto& variable : variables_) {
    SEGOPS_TRY(CheckVariable(*variable, tensors_.size() < num_first ? first_type : other_type));
    tensors_.push_back(variable->tensor());
  }
  return {};
}

Status TableInput::OpenForUpdate(Call& call, const Argument& argument, int num_tables,
                                 tf::DataType dtype, tf::DataType slot_type) {
  exclusive_ = true;
  SEGOPS_TRY(Open(call, argument, num_tables, dtype, slot_type));
  if (locked_.size() < variables_.size()) {
    return InvalidArgument("a variable and its slots must be distinct");
  }
  for (tf::Var* variable : locked_) {
    tf::Tensor& value = *variable->tensor();
    if (value.NumElements() == 0 || value.RefCountIsOne()) continue;
    tf::Tensor own;
    const int64_t bytes = value.TotalBytes();
    SEGOPS_TRY(FromTf(call.context()->allocate_temp(value.dtype(), value.shape(), &own)));
    SEGOPS_TRY(call.engine().Copy(value.data(), bytes, own.data()));
    value = std::move(own);
  }
  return {};
}

Matrix TableInput::Writable(int item, int64_t cols) const {
  auto* tensor = const_cast<tf::Tensor*>(tensors_[item]);
  return MatrixOf(tensor, tensor->dims() == 0 ? 1 : tensor->dim_size(0), cols);
}

std::vector<PartialShape> TableInput::Dims() const {
  std::vector<PartialShape> shapes;
  for (const tf::Tensor* tensor : tensors_) shapes.push_back(DimsOf(*tensor));
  return shapes;
}

Status TableInput::View(const PartialShape& row, Table* table) {
  int64_t rows = 0, cols;
  SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
  for (const tf::Tensor* tensor : tensors_) {
    if (tensors_.size() > 1) shards_.push_back({static_cast<const char*>(tensor->data()), rows});
    int64_t own_rows = 1;  // TensorShape has checked this product.
    for (int axis = 0; axis < tensor->dims() - row.rank(); ++axis) {
      own_rows *= tensor->dim_size(axis);
    }
    if (__builtin_add_overflow(rows, own_rows, &rows)) {
      return InvalidArgument("the shards have more than 2^63 - 1 rows");
    }
  }
  *table = {MatrixOf(tensor(), rows, cols), shards_};
  return {};
}

}  // namespace segops
