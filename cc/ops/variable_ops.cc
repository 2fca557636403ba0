// Snapshot, which only SavedModels of 0.3.1 and earlier hold.
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"
#include "tensorflow/core/framework/tensor_util.h"

namespace segops {
namespace {

Status InferSnapshot(const Inference& op) { return op.SetOutput(0, op.TableDims("variable")[0]); }

// As ReadVariableOp: a variable that stock's sparse ops may be writing to shares no memory.
class SnapshotKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    tf::core::RefCountPtr<tf::Var> variable;
    SEGOPS_TRY(FindVariable(call, call.context()->input(0), &variable));
    const tf::tf_shared_lock lock(*variable->mu());
    SEGOPS_TRY(CheckVariable(*variable, output_type(0)));
    const tf::Tensor& value = *variable->tensor();
    if (!variable->copy_on_read_mode.load()) {
      call.context()->set_output(0, value);
      return {};
    }
    tf::Tensor* copy;
    SEGOPS_TRY(call.AllocateOutput(0, DimsOf(value), &copy));
    if (tf::DataTypeCanUseMemcpy(value.dtype())) {
      return call.engine().Copy(value.data(), value.TotalBytes(), copy->data());
    }
    tf::tensor::DeepCopy(value, copy);
    return {};
  }
};

REGISTER_OP("Segops>Snapshot")
    .Input("variable: resource")
    .Output("value: T")
    .Attr("T: type")
    .SetShapeFn(ShapeFunction<InferSnapshot, true>);
SEGOPS_REGISTER_KERNEL("Segops>Snapshot", SnapshotKernel, Traits().MovesBytes().TakesVariables());

}  // namespace
}  // namespace segops
