#include "cc/core/combiner.h"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace segops {
namespace {

constexpr std::string_view kNames[] = {"sum", "mean", "sqrtn", "max", "min", "prod"};

template <class T>
EmptyValue Pick(Fold fold, DType dtype, T one = 1, T lowest = std::numeric_limits<T>::lowest(),
                T highest = std::numeric_limits<T>::max()) {
  // The second element is a complex number's imaginary part.
  const T element[] = {fold == Fold::kMax ? lowest : fold == Fold::kMin ? highest : one, 0};
  return EmptyValue::Copy(element, dtype);
}

}  // namespace

EmptyValue EmptyValue::Copy(const void* element, DType dtype) {
  EmptyValue value;
  for (int64_t start = 0; start < kPatternBytes; start += SizeOf(dtype)) {
    std::memcpy(value.pattern_ + start, element, SizeOf(dtype));
  }
  return value;
}

EmptyValue EmptyValue::Neutral(Combiner combiner, DType dtype) {
  const Fold fold = FoldOf(combiner);
  if (fold == Fold::kAdd) return {};
  switch (dtype) {
    case DType::kFloat16:
      return Pick<uint16_t>(fold, dtype, 0x3C00, 0xFBFF, 0x7BFF);
    case DType::kBFloat16:
      return Pick<uint16_t>(fold, dtype, 0x3F80, 0xFF7F, 0x7F7F);
    case DType::kFloat32:
    case DType::kComplex64:
      return Pick<float>(fold, dtype);
    case DType::kFloat64:
    case DType::kComplex128:
      return Pick<double>(fold, dtype);
    case DType::kInt8:
      return Pick<int8_t>(fold, dtype);
    case DType::kInt16:
      return Pick<int16_t>(fold, dtype);
    case DType::kInt32:
      return Pick<int32_t>(fold, dtype);
    case DType::kInt64:
      return Pick<int64_t>(fold, dtype);
    default:
      return Pick<uint64_t>(fold, dtype);  // Little-endian, so its prefixes serve every size.
  }
}

// Moves of a fixed size, the last of which may overlap the one before it.
template <int64_t kBytes>
void EmptyValue::FillBy(char* row, int64_t row_bytes) const {
  if constexpr (kBytes > 0) {
    if (row_bytes < kBytes) return FillBy<kBytes / 2>(row, row_bytes);
    const EmptyValue own = *this;  // A copy that stores cannot alias.
    for (int64_t start = 0; start < row_bytes - kBytes; start += kBytes) {
      std::memcpy(row + start, own.pattern_, kBytes);
    }
    std::memcpy(row + row_bytes - kBytes, own.pattern_, kBytes);
  }
}

void EmptyValue::Fill(char* row, int64_t row_bytes) const {
  if (row_bytes > 8 * kPatternBytes && is_zero()) {
    std::memset(row, 0, row_bytes);
  } else {
    FillBy<kPatternBytes>(row, row_bytes);
  }
}

Status ParseCombiner(std::string_view name, Combiner* combiner) {
  const auto* match = std::find(std::begin(kNames), std::end(kNames), name);
  if (match == std::end(kNames)) {
    return InvalidArgument("combiner must be sum, mean, sqrtn, max, min or prod, got '", name, "'");
  }
  *combiner = static_cast<Combiner>(match - kNames);
  return {};
}

Status CheckReduction(const Reduction& reduction, DType dtype, int weight_size) {
  const Fold fold = FoldOf(reduction.combiner);
  if (IsComplex(dtype) && (fold == Fold::kMax || fold == Fold::kMin)) {
    return InvalidArgument("combiner '", kNames[static_cast<int>(reduction.combiner)],
                           "' does not take complex data");
  }
  if (IsInteger(dtype) && reduction.combiner == Combiner::kSqrtN) {
    return InvalidArgument("combiner 'sqrtn' does not take integer data");
  }
  if ((weight_size != 0 || reduction.max_norm) && !IsFloat(dtype)) {
    return InvalidArgument("weights and max_norm need real floating-point data");
  }
  if (weight_size != 0 && weight_size != SizeOf(ComputeType(dtype))) {
    return InvalidArgument("weights must be float64 for float64 data, and float32 otherwise");
  }
  if (reduction.max_norm && std::isnan(*reduction.max_norm)) {
    return InvalidArgument("max_norm must be a number, got nan");
  }
  return {};
}

}  // namespace segops
