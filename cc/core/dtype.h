#pragma once

#include <cstdint>

namespace segops {

enum class DType : uint8_t {
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
};

constexpr bool IsFloat(DType dtype) { return dtype <= DType::kFloat64; }
constexpr bool IsInteger(DType dtype) { return dtype >= DType::kInt8; }
constexpr bool IsComplex(DType dtype) { return !IsFloat(dtype) && !IsInteger(dtype); }

constexpr int64_t SizeOf(DType dtype) {
  constexpr int8_t kSizes[] = {2, 2, 4, 8, 8, 16, 1, 2, 4, 8, 1, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}

// The type of weights and of running sums: float32 for the half types.
constexpr DType ComputeType(DType dtype) {
  return dtype < DType::kFloat32 ? DType::kFloat32 : dtype;
}

// What `/` makes of integers in TensorFlow.
constexpr DType QuotientType(DType dtype) {
  return SizeOf(dtype) < 4 ? DType::kFloat32 : DType::kFloat64;
}

}  // namespace segops
