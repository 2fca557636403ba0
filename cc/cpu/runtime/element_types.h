// The C++ type behind each DType.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "cc/core/dtype.h"
#include "hwy/base.h"

namespace segops {

template <class T>
struct TypeTag {
  using Type = T;
};

template <class T>
using ComputeT = std::conditional_t<hwy::IsSpecialFloat<T>(), float, T>;

template <class Visitor>
decltype(auto) VisitFloat(DType dtype, Visitor&& visit) {
  if (dtype == DType::kFloat16) return visit(TypeTag<hwy::float16_t>());
  if (dtype == DType::kBFloat16) return visit(TypeTag<hwy::bfloat16_t>());
  if (dtype == DType::kFloat32) return visit(TypeTag<float>());
  return visit(TypeTag<double>());
}

template <class Visitor>
decltype(auto) VisitInteger(DType dtype, Visitor&& visit) {
  if (dtype == DType::kInt8) return visit(TypeTag<int8_t>());
  if (dtype == DType::kInt16) return visit(TypeTag<int16_t>());
  if (dtype == DType::kInt32) return visit(TypeTag<int32_t>());
  if (dtype == DType::kInt64) return visit(TypeTag<int64_t>());
  if (dtype == DType::kUInt8) return visit(TypeTag<uint8_t>());
  if (dtype == DType::kUInt16) return visit(TypeTag<uint16_t>());
  if (dtype == DType::kUInt32) return visit(TypeTag<uint32_t>());
  return visit(TypeTag<uint64_t>());
}

template <class Visitor>
decltype(auto) VisitComplex(DType dtype, Visitor&& visit) {
  if (dtype == DType::kComplex64) return visit(TypeTag<std::complex<float>>());
  return visit(TypeTag<std::complex<double>>());
}

}  // namespace segops
