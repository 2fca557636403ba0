// Pieces of op definitions. Op names, inputs and attributes are stored in SavedModels: change none,
// and give a new attribute a default.
#pragma once

#include "cc/adapters/cpu/cpu_kernel.h"
#include "tensorflow/core/framework/op.h"

// Attribute types that several ops share.
#define SEGOPS_FLOAT_TYPES "half, bfloat16, float, double"
#define SEGOPS_INTEGER_TYPES "int8, int16, int32, int64, uint8, uint16, uint32, uint64"
#define SEGOPS_NUMBER_TYPES \
  "{" SEGOPS_FLOAT_TYPES ", complex64, complex128, " SEGOPS_INTEGER_TYPES "}"
#define SEGOPS_INDEX_TYPES "{int16, int32, int64} = DT_INT64"
#define SEGOPS_WEIGHT_TYPES "{float, double} = DT_FLOAT"
#define SEGOPS_POLICIES "{'ERROR', 'IGNORE'} = 'ERROR'"

// Declares an input that may be left out: a list of at most one tensor.
#define SEGOPS_OPTIONAL_INPUT(name, type) \
  Input(name ": has_" name " * " type).Attr("has_" name ": int >= 0 = 0")

// For the ops of gradients. With `checked`, an op that has run has checked the same ids, so a GPU
// need not wait to report on them.
#define SEGOPS_CHECKED_ATTRIBUTE Attr("checked: bool = false")

// Registers a Kernel for the CPU, and lists it for XLA and the GPU. Its Traits follow.
#define SEGOPS_REGISTER_KERNEL(name, K, ...)                            \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tf::DEVICE_CPU), OnCpu<K>); \
  [[maybe_unused]] const bool SEGOPS_UNIQUE_NAME(__COUNTER__) =         \
      AddToCatalog({name, &MakeKernel<K>, __VA_ARGS__})
#define SEGOPS_UNIQUE_NAME(number) SEGOPS_PASTE_NAME(number)
#define SEGOPS_PASTE_NAME(number) listed_##number

// Registers `name` and its twin, which takes variable handles for its first input. They are two ops
// because only an op with a resource input is stateful, and so ordered against variable updates.
// `SIGNATURE(type)` expands to the op's builder calls, with `type` as the type of that input.
#define SEGOPS_REGISTER_WITH_RESOURCE_TWIN(name, SIGNATURE, rule, K, ...)                          \
  REGISTER_OP("Segops>" name).SIGNATURE("T").SetShapeFn(ShapeFunction<rule>);                      \
  REGISTER_OP("Segops>Resource" name).SIGNATURE("resource").SetShapeFn(ShapeFunction<rule, true>); \
  SEGOPS_REGISTER_KERNEL("Segops>" name, K, __VA_ARGS__);                                          \
  SEGOPS_REGISTER_KERNEL("Segops>Resource" name, K, __VA_ARGS__.TakesVariables())
