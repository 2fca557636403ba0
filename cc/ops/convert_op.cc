// Casts between a half type and float32, several times faster than stock's op on the CPU.
#include "cc/ops/registration.h"

namespace segops {
namespace {

Status InferConvert(const Inference& op) { return op.SetOutput(0, op.Dims("data")); }

class CastKernel : public Kernel {
 public:
  explicit CastKernel(const Node& node) : Kernel(node) {
    if ((input_type(0) == tf::DT_FLOAT) == (output_type(0) == tf::DT_FLOAT)) {
      Require(InvalidArgument("exactly one of T and Tout must be float32"));
    }
  }

 private:
  Status Run(Call& call) const override {
    Matrix out;
    SEGOPS_TRY(call.AllocateRows(0, call.Dims(data_), {}, &out));
    return call.engine().Convert(MatrixOf(call.Input(data_), out.rows, 1), out);
  }

  const Argument data_ = Find("data");
};

REGISTER_OP("Segops>Convert")
    .Input("data: T")
    .Output("output: Tout")
    .Attr("T: {half, bfloat16, float}")
    .Attr("Tout: {half, bfloat16, float}")
    .SetShapeFn(ShapeFunction<InferConvert>);
SEGOPS_REGISTER_KERNEL("Segops>Convert", CastKernel, Traits());

}  // namespace
}  // namespace segops
