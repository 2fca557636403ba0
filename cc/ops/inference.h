// Lets a shape function call the shape rules in cc/core.
#pragma once

#include <optional>
#include <vector>

#include "cc/ops/call.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace segops {

class Inference {
 public:
  Inference(tf::shape_inference::InferenceContext* context, bool takes_variables)
      : context_(context), takes_variables_(takes_variables) {}

  // One shape per tensor of the argument; none if the op lacks it.
  std::vector<PartialShape> AllDims(const char* name) const;
  PartialShape Dims(const char* name) const { return AllDims(name)[0]; }
  OptionalShape OptionalDims(const char* name) const;
  // As their namesakes in Call.
  PartialShape Dims(const Argument& argument) const {
    return FromHandle(context_->input(argument.first));
  }
  OptionalShape OptionalDims(const Argument& argument) const {
    return argument.count == 0 ? OptionalShape() : Dims(argument);
  }
  Status Sizes(const Argument& argument, PartialShape* sizes) const {
    return Sizes(argument.name, argument.first, sizes);
  }

  // As AllDims for the first argument, which may hold variable handles.
  std::vector<PartialShape> TableDims(const char* name) const;

  // The constant value of the input at `index`, or null.
  const tf::Tensor* Value(int index) const { return context_->input_tensor(index); }
  // As Call::Size and Call::Sizes, with kUnknown for what is not constant.
  Status Size(const char* name, int index, int64_t* size) const;
  Status Sizes(const char* name, int index, PartialShape* sizes) const;

  template <class T>
  T Attr(const char* name) const {
    T value{};
    context_->GetAttr(name, &value).IgnoreError();  // The op's definition guarantees it.
    return value;
  }

  const tf::AttrValue& RawAttr(const char* name) const { return *context_->GetAttr(name); }

  PartialShape FromHandle(tf::shape_inference::ShapeHandle shape) const;
  Status SetOutput(int index, const PartialShape& shape) const;

 private:
  tf::shape_inference::InferenceContext* context_;
  bool takes_variables_;
};

template <Status (*kRule)(const Inference&), bool kTakesVariables = false>
absl::Status ShapeFunction(tf::shape_inference::InferenceContext* context) {
  return ToTf(kRule(Inference(context, kTakesVariables)));
}

}  // namespace segops
