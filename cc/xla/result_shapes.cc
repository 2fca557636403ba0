#include "cc/xla/result_shapes.h"

#include <algorithm>
#include <map>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/public/version.h"

namespace segops {
namespace {

using tf::shape_inference::InferenceContext;
using Rule = FunctionRef<Status(InferenceContext&)>;

bool IsKnown(const PartialShape& shape) {
  return shape.ranked && std::count(shape.dims.begin(), shape.dims.end(), kUnknown) == 0;
}

class Inferrer {
 public:
  Inferrer(const Node& node, const tf::OpDef& op, const std::vector<BoundedShape>& inputs,
           FunctionRef<KnownValue(int)> resolve)
      : node_(node), op_(op), inputs_(inputs), resolve_(resolve) {}

  // Applies `rule` to the exact shapes or to the bounds, again as long as it asks for new values.
  Status Apply(bool to_bounds, Rule rule) {
    for (;;) {
      std::vector<tf::PartialTensorShape> shapes;
      std::vector<const tf::Tensor*> tensors(inputs_.size());
      for (const BoundedShape& input : inputs_) {
        shapes.emplace_back((to_bounds ? input.bounds : input.exact).dims);
      }
      for (const auto& [index, known] : values_) {
        if (known.value && (to_bounds || !known.is_bound)) tensors[index] = &*known.value;
      }
      InferenceContext context(TF_GRAPH_DEF_VERSION, node_.def, op_, shapes, tensors, {}, {});
      SEGOPS_TRY(FromTf(context.construction_status()));
      for (int i = 0; i < context.num_inputs(); ++i) {
        if (node_.input_types[i] != tf::DT_RESOURCE) continue;
        context.set_input_handle_shapes_and_types(i, {{context.input(i), tf::DT_INVALID}});
      }

      Status status = rule(context);
      const size_t resolved = values_.size();
      for (int i = 0; i < context.num_inputs(); ++i) {
        const bool wanted =
            context.requested_input_tensor(i) || context.requested_input_tensor_as_partial_shape(i);
        if (wanted && values_.count(i) == 0) values_[i] = resolve_(i);
      }
      if (values_.size() == resolved) return status;
    }
  }

 private:
  const Node& node_;
  const tf::OpDef& op_;
  const std::vector<BoundedShape>& inputs_;
  const FunctionRef<KnownValue(int)> resolve_;
  std::map<int, KnownValue> values_;
};

}  // namespace

Status InferResults(const Kernel& kernel, const std::vector<BoundedShape>& inputs,
                    FunctionRef<KnownValue(int)> resolve, std::vector<BoundedShape>* results) {
  const tf::OpRegistrationData* op;
  SEGOPS_TRY(FromTf(tf::OpRegistry::Global()->LookUp(kernel.node().def.op(), &op)));
  Inferrer inferrer(kernel.node(), op->op_def, inputs, resolve);
  results->resize(kernel.node().output_types.size());
  const auto infer = [&](PartialShape BoundedShape::* part) {
    return inferrer.Apply(part == &BoundedShape::bounds, [&](InferenceContext& context) {
      SEGOPS_TRY(FromTf(op->shape_inference_fn(&context)));
      for (int i = 0; i < context.num_outputs(); ++i) {
        (*results)[i].*part = Inference(&context, false).FromHandle(context.output(i));
      }
      return Status();
    });
  };

  SEGOPS_TRY(infer(&BoundedShape::exact));
  for (BoundedShape& result : *results) result.bounds = result.exact;
  if (std::all_of(results->begin(), results->end(), [](auto& r) { return IsKnown(r.exact); })) {
    return {};
  }
  SEGOPS_TRY(infer(&BoundedShape::bounds));

  for (BoundedShape& result : *results) {
    PartialShape& bounds = result.bounds;
    if (bounds.rank() > 0 && bounds.dim(0) == kUnknown) {
      SEGOPS_TRY(inferrer.Apply(true, [&](InferenceContext& context) {
        return kernel.BoundRows(Inference(&context, false), &bounds.dims[0]);
      }));
    }
    if (!IsKnown(bounds)) return CannotCompile("its output has shape ", bounds.ToString());
    if (!result.exact.ranked) result.exact = PartialShape::OfRank(bounds.rank());
  }
  return {};
}

}  // namespace segops
