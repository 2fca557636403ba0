#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"
#include "tensorflow/core/framework/tensor_util.h"

namespace segops {
namespace {

Status InferSnapshot(const Inference& op) { return op.SetOutput(0, op.TableDims("variable")[0]); }

// Reads a variable without copying it, even after a sparse update. The variable returns to
// copy-on-write, so an update copies it only while the snapshot is still held.
class SnapshotKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    tf::core::RefCountPtr<tf::Var> variable;
    SEGOPS_TRY(FindVariable(call, call.context()->input(0), &variable));
    const tf::mutex_lock lock(*variable->mu());
    SEGOPS_TRY(CheckVariable(*variable, output_type(0)));
    // A stock sparse update that is already under way may still write to the buffer, which would
    // free a string that the snapshot's reader holds.
    if (variable->copy_on_read_mode.load() && !tf::DataTypeCanUseMemcpy(output_type(0))) {
      call.context()->set_output(0, tf::tensor::DeepCopy(*variable->tensor()));
      return {};
    }
    variable->copy_on_read_mode.store(false);
    call.context()->set_output(0, *variable->tensor());
    return {};
  }
};

REGISTER_OP("Segops>Snapshot")
    .Input("variable: resource")
    .Output("value: T")
    .Attr("T: type")
    .SetShapeFn(ShapeFunction<InferSnapshot, true>);
SEGOPS_REGISTER_KERNEL("Segops>Snapshot", SnapshotKernel, {});

}  // namespace
}  // namespace segops
