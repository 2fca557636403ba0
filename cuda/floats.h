// The float types as they lie in memory, and vectors of them.
#pragma once

#include <cuda_fp16.h>

#include <cstring>

#include "cuda/arrays.h"

namespace segops::gpu {

// Each format reads element i of some Bits as its Compute type, and writes it to zeroed Bits.
// Conversions round to nearest even.
template <class T>
struct NativeFloat {
  using Compute = T;
  static constexpr int kBytes = sizeof(T);

  template <class Word>
  static SEGOPS_DEVICE T Get(const Word* words, int i) {
    T value;
    memcpy(&value, words + i * (kBytes / 4), kBytes);
    return value;
  }
  template <class Word>
  static SEGOPS_DEVICE void Put(Word* words, int i, T value) {
    memcpy(words + i * (kBytes / 4), &value, kBytes);
  }
};

// Halves stay in pairs until they are used, so that a vector in flight takes four registers.
template <class Conversions>
struct HalfFloat {
  using Compute = float;
  static constexpr int kBytes = 2;

  template <class Word>
  static SEGOPS_DEVICE float Get(const Word* words, int i) {
    return Conversions::Widen(static_cast<uint16_t>(words[i / 2] >> i % 2 * 16));
  }
  template <class Word>
  static SEGOPS_DEVICE void Put(Word* words, int i, float value) {
    words[i / 2] |= uint32_t{Conversions::Narrow(value)} << i % 2 * 16;
  }
};

struct Float16Conversions {
  static SEGOPS_DEVICE float Widen(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
  static SEGOPS_DEVICE uint16_t Narrow(float x) { return __half_as_ushort(__float2half_rn(x)); }
};

struct BFloat16Conversions {
  static SEGOPS_DEVICE float Widen(uint16_t bits) { return BitCast<float>(uint32_t{bits} << 16); }
  static SEGOPS_DEVICE uint16_t Narrow(float x) {
    const auto bits = BitCast<uint32_t>(x);
    return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }
};

// kWidth adjacent elements, at an address aligned to their size.
template <class Format, int kSize>
struct Vector {
  using Compute = typename Format::Compute;
  using Raw = Bits<kSize * Format::kBytes>;
  static constexpr int kWidth = kSize;

  static SEGOPS_DEVICE Raw Load(const char* row, int64_t col) {
    return *InGlobalMemory(reinterpret_cast<const Raw*>(row + col * Format::kBytes));
  }

  static SEGOPS_DEVICE Compute Get(const Raw& raw, int i) { return Format::Get(raw.words, i); }

  static SEGOPS_DEVICE void Store(const Compute (&values)[kWidth], char* row, int64_t col) {
    Raw raw = {};
    SEGOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) Format::Put(raw.words, i, values[i]);
    *InGlobalMemory(reinterpret_cast<Raw*>(row + col * Format::kBytes)) = raw;
  }
};

// Calls `visit` with the Format of a float type.
template <class Visitor>
void VisitFormat(DType dtype, const Visitor& visit) {
  if (dtype == DType::kFloat16) return visit(HalfFloat<Float16Conversions>());
  if (dtype == DType::kBFloat16) return visit(HalfFloat<BFloat16Conversions>());
  if (dtype == DType::kFloat32) return visit(NativeFloat<float>());
  return visit(NativeFloat<double>());
}

// Calls `visit` with a Format and a width: a full vector's if `alignment` allows, or else 1.
template <class Visitor>
void VisitVector(DType dtype, int alignment, const Visitor& visit) {
  VisitFormat(dtype, [&](auto format) {
    constexpr int kFull = kVectorBytes / decltype(format)::kBytes;
    if (alignment == kVectorBytes) return visit(format, std::integral_constant<int, kFull>());
    return visit(format, std::integral_constant<int, 1>());
  });
}

// For the jobs that take float32 and float64 only. Calls `visit` with a zero of the type.
template <class Visitor>
void VisitNative(DType dtype, const Visitor& visit) {
  dtype == DType::kFloat64 ? visit(0.0) : visit(0.0f);
}

}  // namespace segops::gpu
