#pragma once

#include <vector>

#include "cc/ops/call.h"
#include "tensorflow/core/framework/resource_var.h"

namespace segops {

// The tensors of an argument that holds either tensors or variable handles. Variables are read in
// place, under a shared lock that lasts as long as this object.
class TableInput {
 public:
  TableInput() = default;
  TableInput(const TableInput&) = delete;
  ~TableInput();

  Status Open(Call& call, const Argument& argument, tf::DataType dtype) {
    return Open(call, argument, argument.count, dtype, dtype);
  }

  // Locks distinct variables exclusively, and gives each a buffer that nothing else refers to.
  // The first `num_tables` hold `dtype`, and the others are slots.
  Status OpenForUpdate(Call& call, const Argument& argument, int num_tables, tf::DataType dtype,
                       tf::DataType slot_type);
  Matrix Writable(int item, int64_t cols) const;

  const tf::Tensor& tensor(int item = 0) const { return *tensors_[item]; }
  std::vector<PartialShape> Dims() const;

  // Views the tensors as the shards of one table, whose rows have shape `row`.
  Status View(const PartialShape& row, Table* table);

 private:
  Status Open(Call& call, const Argument& argument, size_t num_first, tf::DataType first_type,
              tf::DataType other_type);

  bool exclusive_ = false;
  std::vector<const tf::Tensor*> tensors_;
  std::vector<tf::core::RefCountPtr<tf::Var>> variables_;
  std::vector<tf::Var*> locked_;
  std::vector<Table::Shard> shards_;
};

Status FindVariable(Call& call, const tf::Tensor& handle, tf::core::RefCountPtr<tf::Var>* variable);

// Requires an initialised variable of `dtype`. The caller holds its lock.
Status CheckVariable(tf::Var& variable, tf::DataType dtype);

}  // namespace segops
