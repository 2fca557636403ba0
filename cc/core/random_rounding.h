// Rounding to a half type, up or down with the odds that make it right on average. Rounding to the
// nearest would lose every step that is less than half the gap between two values.
#pragma once

#include <cstdint>

namespace segops {

// A bijection in which every bit of `x` affects every bit of the result: MurmurHash3's finaliser.
constexpr uint32_t MixBits(uint32_t x) {
  x = (x ^ x >> 16) * 0x85EBCA6B;
  x = (x ^ x >> 13) * 0xC2B2AE35;
  return x ^ x >> 16;
}

// A number that differs from step to step, and from variable to variable.
struct RandomRounding {
  double offset = 0;
  const double* counter = nullptr;  // If present, it is added. It lies in the device's memory.

  constexpr double number() const { return offset + (counter == nullptr ? 0 : *counter); }
};

// Takes the bits of that number.
constexpr uint32_t RoundingSeed(uint64_t bits) { return MixBits(bits + MixBits(bits >> 32)); }

// Takes the bits of a float32, and gives those of one that the half type holds exactly. The choice
// follows from `seed` and the element's position alone, whatever the thread or device.
template <bool kIsBFloat16>
constexpr uint32_t RoundAtRandom(uint32_t bits, uint32_t seed, uint32_t position) {
  const uint32_t random = MixBits(seed + position * 0x9E3779B9) >> 8;
  const uint32_t exponent = bits >> 23 & 0xFF;
  // Below 2^-14, float16 keeps one bit less for each halving.
  const uint32_t dropped = kIsBFloat16 ? 16 : 13 + (exponent < 113 ? 113 - exponent : 0);
  const uint32_t mask = (1u << (dropped < 23 ? dropped : 23)) - 1;
  const uint32_t rounded = (bits + (random & mask)) & ~mask;

  // Below 2^-24, the choice is between that and zero.
  const uint32_t odds = ((bits & 0x7FFFFF) | 0x800000) >> (dropped - 24 < 31 ? dropped - 24 : 31);
  const uint32_t tiny = (bits & 0x80000000) | (random < odds ? (127 - 24) << 23 : 0);
  return exponent == 0xFF ? bits : dropped > 23 ? tiny : rounded;
}

}  // namespace segops
