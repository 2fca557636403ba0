// One execution of a kernel: its tensors, as the engine's views.
#pragma once

#include <string>
#include <vector>

#include "cc/core/engine.h"
#include "cc/core/shapes.h"
#include "tensorflow/core/framework/tensor.h"

namespace tensorflow {
class OpKernelContext;
}

namespace segops {

namespace tf = tensorflow;

class CpuContext;

Status FromTf(const absl::Status& status);
absl::Status ToTf(const Status& status);

// Where a named input lies among an op's inputs. A list may be empty.
struct Argument {
  const char* name;
  int first = 0;
  int count = 0;
};

PartialShape DimsOf(const tf::Tensor& tensor);
// `tensor` must hold one of the engine's dtypes, in rows of `cols` elements.
ConstMatrix MatrixOf(const tf::Tensor& tensor, int64_t rows, int64_t cols);
Matrix MatrixOf(tf::Tensor* tensor, int64_t rows, int64_t cols);
IndexArray FlatIndices(const tf::Tensor& tensor);
DType EngineType(tf::DataType dtype);

class Call {
 public:
  virtual Engine& engine() = 0;

  // For strings and other elements that own memory. Null on another device.
  virtual CpuContext* cpu() { return nullptr; }

  // Null under XLA, which passes a variable's tensor in place of its handle.
  virtual tf::OpKernelContext* context() const { return nullptr; }

  const tf::Tensor& Input(const Argument& argument, int item = 0) const {
    return InputAt(argument.first + item);
  }
  PartialShape Dims(const Argument& argument) const { return DimsOf(Input(argument)); }
  OptionalShape OptionalDims(const Argument& argument) const;

  // These give an absent view for an argument that was left out.
  IndexArray Indices(const Argument& argument, const char* name = nullptr);
  Weights WeightsOf(const Argument& argument, const Argument& ids) const;

  // Reads an integer scalar that must not be negative.
  Status Size(const Argument& argument, int64_t* size);
  // Reads an int64 vector of sizes, which unlike a TensorShape may have any product.
  Status Sizes(const Argument& argument, PartialShape* sizes);

  // False only where the runtime knows that nothing reads an output. None need then be allocated.
  bool IsAnyOutputUsed() const;

  Status AllocateOutput(int index, const PartialShape& shape, tf::Tensor** tensor);
  // Allocates an output of shape leading + row, and views it as a matrix.
  Status AllocateRows(int index, const PartialShape& leading, const PartialShape& row,
                      Matrix* matrix);
  Status AllocateVector(int index, int64_t size, void** data);

  // Writes an int64 vector in the host's memory.
  Status OutputSizes(int index, Shape sizes);

 protected:
  ~Call() = default;

 private:
  virtual const tf::Tensor& InputAt(int index) const = 0;
  virtual Status NewOutput(int index, const tf::TensorShape& shape, tf::Tensor** tensor) = 0;

  std::vector<std::vector<int64_t>> shapes_;  // Behind the IndexArrays handed out.
};

}  // namespace segops
