#include "cc/adapters/xla/result_shapes.h"

#include <algorithm>
#include <map>
#include <set>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/public/version.h"

namespace segops {
namespace {

using tf::shape_inference::InferenceContext;
using Shapes = std::vector<PartialShape>;
using Rule = FunctionRef<Status(InferenceContext&)>;

bool IsKnown(const PartialShape& shape) {
  return shape.ranked && std::count(shape.dims.begin(), shape.dims.end(), kUnknown) == 0;
}

class Inferrer {
 public:
  Inferrer(const Node& node, const tf::OpDef& op, FunctionRef<KnownValue(int)> resolve)
      : node_(node), op_(op), resolve_(resolve) {}

  // Applies `rule` again as long as it asks for new values, or with `to_bounds` for their bounds.
  Status Apply(const Shapes& inputs, bool to_bounds, Rule rule) {
    std::vector<tf::PartialTensorShape> shapes;
    for (const PartialShape& input : inputs) shapes.emplace_back(input.dims);
    for (;;) {
      std::vector<const tf::Tensor*> tensors(inputs.size());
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

  const FunctionRef<KnownValue(int)> resolve_;
  std::map<int, KnownValue> values_;
};

}  // namespace

Status InferResults(const Kernel& kernel, const std::vector<BoundedShape>& inputs,
                    FunctionRef<KnownValue(int)> resolve, std::vector<BoundedShape>* results) {
  const tf::OpRegistrationData* op;
  SEGOPS_TRY(FromTf(tf::OpRegistry::Global()->LookUp(kernel.node().def.op(), &op)));
  Inferrer inferrer(kernel.node(), op->op_def, resolve);
  results->resize(kernel.node().output_types.size());
  Shapes shapes, input_bounds;
  for (const BoundedShape& input : inputs) {
    shapes.push_back(input.exact);
    input_bounds.push_back(input.bounds);
  }
  const auto infer = [&](PartialShape BoundedShape::* part) {
    return inferrer.Apply(shapes, part == &BoundedShape::bounds, [&](InferenceContext& context) {
      SEGOPS_TRY(FromTf(op->shape_inference_fn(&context)));
      for (int i = 0; i < context.num_outputs(); ++i) {
        (*results)[i].*part = Inference(&context, false).FromHandle(context.output(i));
      }
      return Status();
    });
  };
  SEGOPS_TRY(infer(&BoundedShape::exact));
  SEGOPS_TRY(infer(&BoundedShape::bounds));

  // An axis may have to equal one with another bound, or a static one. Either will do for it.
  std::set<int64_t> sizes;
  for (const PartialShape& bounds : input_bounds)
    sizes.insert(bounds.dims.begin(), bounds.dims.end());
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (int64_t axis = 0; axis < shapes[i].rank(); ++axis) {
      const auto fits = [&](int64_t size) {
        shapes[i].dims[axis] = size;
        return infer(&BoundedShape::bounds).ok();
      };
      if (shapes[i].dim(axis) == kUnknown && !fits(input_bounds[i].dim(axis)) &&
          std::none_of(sizes.rbegin(), sizes.rend(), fits)) {
        shapes[i].dims[axis] = kUnknown;
      }
    }
  }

  for (BoundedShape& result : *results) {
    PartialShape& bounds = result.bounds;
    if (bounds.rank() > 0 && bounds.dim(0) == kUnknown) {
      SEGOPS_TRY(inferrer.Apply(input_bounds, true, [&](InferenceContext& context) {
        return kernel.BoundRows(Inference(&context, false), &bounds.dims[0]);
      }));
    }
    if (!IsKnown(bounds)) return CannotCompile("its output has shape ", bounds.ToString());
    if (!result.exact.ranked) result.exact = PartialShape::OfRank(bounds.rank());
  }
  return {};
}

}  // namespace segops
