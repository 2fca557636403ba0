// How the rows of one segment become one row.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>

#include "cc/core/dtype.h"
#include "cc/core/status.h"

namespace segops {

enum class Combiner { kSum, kMean, kSqrtN, kMax, kMin, kProd };

// The associative operation under a combiner.
enum class Fold { kAdd, kMax, kMin, kMultiply };

constexpr Fold FoldOf(Combiner combiner) {
  switch (combiner) {
    case Combiner::kMax:
      return Fold::kMax;
    case Combiner::kMin:
      return Fold::kMin;
    case Combiner::kProd:
      return Fold::kMultiply;
    default:
      return Fold::kAdd;
  }
}

template <Fold kFold, class T>
constexpr T Identity() {
  using Limits = std::numeric_limits<T>;
  if constexpr (kFold == Fold::kMax) {
    return Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
  } else if constexpr (kFold == Fold::kMin) {
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  } else {
    return T(kFold == Fold::kMultiply);
  }
}

// A NaN on either side wins. Integers that may overflow must be passed as unsigned.
template <Fold kFold, class T>
constexpr T Apply(T so_far, T next) {
  if constexpr (kFold == Fold::kAdd) {
    return so_far + next;
  } else if constexpr (kFold == Fold::kMultiply) {
    return so_far * next;
  } else {
    const T winner = (kFold == Fold::kMax ? next > so_far : next < so_far) ? next : so_far;
    return next != next ? next : winner;
  }
}

// Calls `visit` with `fold` as a compile-time constant.
template <class Visitor>
decltype(auto) VisitFold(Fold fold, Visitor&& visit) {
  if (fold == Fold::kAdd) return visit(std::integral_constant<Fold, Fold::kAdd>());
  if (fold == Fold::kMax) return visit(std::integral_constant<Fold, Fold::kMax>());
  if (fold == Fold::kMin) return visit(std::integral_constant<Fold, Fold::kMin>());
  return visit(std::integral_constant<Fold, Fold::kMultiply>());
}

// Mean and sqrtn divide a segment's sum by a function of its mass: the sum over its entries of
// EntryMass(weight), or their count when there are no weights. A zero divisor gives zeros.
constexpr bool Divides(Combiner combiner) {
  return combiner == Combiner::kMean || combiner == Combiner::kSqrtN;
}
constexpr double EntryMass(Combiner combiner, double weight) {
  return combiner == Combiner::kSqrtN ? weight * weight : weight;
}
constexpr double Divisor(Combiner combiner, double mass) {
  return combiner == Combiner::kSqrtN ? std::sqrt(mass) : mass;
}

// Whether `value` shares in the gradient of a maximum or minimum. A NaN equals a NaN.
template <class T>
constexpr bool Ties(T value, T extremum) {
  return (value == extremum) | ((value != value) & (extremum != extremum));
}

// A softmax subtracts the first and divides by the second. Both turn a segment with no logit but
// minus infinity into zeros: any other has a sum of at least 1.
template <class T>
constexpr T SoftmaxShift(T largest) {
  return largest < std::numeric_limits<T>::lowest() ? std::numeric_limits<T>::lowest() : largest;
}
template <class T>
constexpr T SoftmaxDivisor(T sum) {
  return sum < 1 ? 1 : sum;
}

// What an entry of probability 0 is given must not reach a gradient, even as NaN.
template <class T>
constexpr T ByProbability(T probability, T value) {
  return probability == 0 ? 0 : probability * value;
}

// The element that fills the row of a segment without entries.
class EmptyValue {
 public:
  static EmptyValue Copy(const void* element, DType dtype);

  // What stock's unsorted ops give: 1 for a product, the lowest finite value for a maximum, the
  // highest for a minimum, and 0 otherwise.
  static EmptyValue Neutral(Combiner combiner, DType dtype);

  bool operator==(const EmptyValue& other) const {
    return std::memcmp(pattern_, other.pattern_, kPatternBytes) == 0;
  }
  bool is_zero() const { return *this == EmptyValue(); }

  void Fill(char* row, int64_t row_bytes) const;

 private:
  static constexpr int64_t kPatternBytes = 16;

  template <int64_t kBytes>
  void FillBy(char* row, int64_t row_bytes) const;

  alignas(8) char pattern_[kPatternBytes] = {};  // The element, repeated.
};

struct Reduction {
  Combiner combiner = Combiner::kSum;
  EmptyValue empty_value = {};
  std::optional<double> max_norm = {};  // Rows with a larger L2 norm are scaled down to it first.
};

Status ParseCombiner(std::string_view name, Combiner* combiner);

// Refuses what `dtype` has no meaning for, such as the maximum of complex numbers.
Status CheckReduction(const Reduction& reduction, DType dtype, int weight_size);

}  // namespace segops
