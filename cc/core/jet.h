// Numbers that carry their derivatives, for the gradients of products.
#pragma once

#include <array>
#include <cstddef>

#include "cc/core/engine.h"

namespace segops {

// A number with its mixed derivatives: component m is differentiated along the directions in the
// bit set m. Products of jets follow the product rule.
template <class Wide, int kDirections>
using Jet = std::array<Wide, 1 << kDirections>;

template <class Wide, size_t kSize>
constexpr std::array<Wide, kSize> Multiply(const std::array<Wide, kSize>& a,
                                           const std::array<Wide, kSize>& b) {
  std::array<Wide, kSize> product = {};
  for (size_t set = 0; set < kSize; ++set) {
    product[set] = a[0] * b[set];
    for (size_t part = set; part != 0; part = (part - 1) & set) {
      product[set] += a[part] * b[set ^ part];
    }
  }
  return product;
}

inline Status CheckDirections(int64_t count) {
  if (count <= kMaxDirections) return {};
  return InvalidArgument("products have derivatives up to order ", kMaxDirections + 1, ", not ",
                         count + 1);
}

}  // namespace segops
