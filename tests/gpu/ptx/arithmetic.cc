// Instructions that compute, as NVIDIA's PTX manual defines them. Approximate ones are exact here.
#include <cfenv>
#include <cmath>
#include <limits>

#include "tests/gpu/ptx/instruction.h"

namespace ptx {
namespace {

using u32 = uint32_t;
using u64 = uint64_t;

template <class T>
Action Compare(Instruction& in) {
  if (in.Take("eq")) return in.Map<T, T>([](T a, T b) { return a == b; });
  if (in.Take("ne")) return in.Map<T, T>([](T a, T b) { return a < b || a > b; });
  if (in.Take("lt")) return in.Map<T, T>([](T a, T b) { return a < b; });
  if (in.Take("le")) return in.Map<T, T>([](T a, T b) { return a <= b; });
  if (in.Take("gt")) return in.Map<T, T>([](T a, T b) { return a > b; });
  if (in.Take("ge")) return in.Map<T, T>([](T a, T b) { return a >= b; });
  if constexpr (std::is_floating_point_v<T>) {  // These hold for a NaN too.
    if (in.Take("equ")) return in.Map<T, T>([](T a, T b) { return !(a < b || a > b); });
    if (in.Take("neu")) return in.Map<T, T>([](T a, T b) { return a != b; });
    if (in.Take("ltu")) return in.Map<T, T>([](T a, T b) { return !(a >= b); });
    if (in.Take("leu")) return in.Map<T, T>([](T a, T b) { return !(a > b); });
    if (in.Take("gtu")) return in.Map<T, T>([](T a, T b) { return !(a <= b); });
    if (in.Take("geu")) return in.Map<T, T>([](T a, T b) { return !(a < b); });
    if (in.Take("nan")) return in.Map<T, T>([](T a, T b) { return a != a || b != b; });
    if (in.Take("num")) return in.Map<T, T>([](T a, T b) { return a == a && b == b; });
  }
  return {};
}

template <class T>
T FmaRoundingDown(T a, T b, T c) {
  std::fesetround(FE_DOWNWARD);
  volatile T first = a;  // Keeps the operation between the two calls.
  volatile T result = std::fma(first, b, c);
  std::fesetround(FE_TONEAREST);
  return result;
}

template <class T>
Action OnFloats(Instruction& in) {
  const std::string& op = in.op();
  if (in.Take("approx")) in.Take("ftz");
  if (op == "fma" && in.Take("rm")) return in.Map<T, T, T>(&FmaRoundingDown<T>);
  in.Take("rn");
  if (op == "add") return in.Map<T, T>([](T a, T b) { return a + b; });
  if (op == "sub") return in.Map<T, T>([](T a, T b) { return a - b; });
  if (op == "mul") return in.Map<T, T>([](T a, T b) { return a * b; });
  if (op == "div") return in.Map<T, T>([](T a, T b) { return a / b; });
  if (op == "fma") return in.Map<T, T, T>([](T a, T b, T c) { return std::fma(a, b, c); });
  if (op == "min") return in.Map<T, T>([](T a, T b) { return std::fmin(a, b); });
  if (op == "max") return in.Map<T, T>([](T a, T b) { return std::fmax(a, b); });
  if (op == "neg") return in.Map<T>([](T a) { return -a; });
  if (op == "abs") return in.Map<T>([](T a) { return std::abs(a); });
  if (op == "rcp") return in.Map<T>([](T a) { return 1 / a; });
  if (op == "sqrt") return in.Map<T>([](T a) { return std::sqrt(a); });
  if (op == "ex2") return in.Map<T>([](T a) { return std::exp2(a); });
  return {};
}

// add, sub and mad, reading the carry if their name ends in c, and setting it with `.cc`.
template <class T>
Action WithCarry(Instruction& in, bool sets) {
  using U = std::make_unsigned_t<T>;
  constexpr int kBits = 8 * sizeof(T);
  const bool reads = in.op().size() == 4, subtracts = in.op()[0] == 's';
  const bool multiplies = in.op()[0] == 'm';
  const int shift = !multiplies || in.Take("lo") ? 0 : kBits;
  if (shift > 0 && (!in.Take("hi") || std::is_signed_v<T>)) return {};
  return [=, operands = in.operands](Warp& warp, Mask active) {
    ForEachLane(active, [&](int lane) {
      const auto at = [&](int i) -> __uint128_t { return U(warp.registers[operands[i][0]][lane]); };
      const __uint128_t left = multiplies ? U(at(1) * at(2) >> shift) : at(1);
      // The hardware subtracts by adding the complement, so its flag is a carry and not a borrow.
      const __uint128_t right = subtracts ? U(~at(2)) : at(multiplies ? 3 : 2);
      const __uint128_t sum = left + right + (reads ? warp.carries >> lane & 1 : subtracts);
      warp.registers[operands[0][0]][lane] = U(sum);
      if (sets) warp.carries = (warp.carries & ~(1u << lane)) | Mask(sum >> kBits) << lane;
    });
  };
}

template <class T>
Action Multiply(Instruction& in) {
  using Product = std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;
  const auto with = [&in](auto product) {
    if (in.op() == "mul") return in.Map<T, T>(product);
    return in.Map<T, T, u64>([product](T a, T b, u64 c) { return product(a, b) + c; });
  };
  if (in.Take("lo") || in.Take("wide")) return with([](T a, T b) { return u64(a) * u64(b); });
  if (in.Take("hi")) return with([](T a, T b) { return u64(Product(a) * b >> 8 * sizeof(T)); });
  return {};
}

u64 LowBits(u32 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

u32 PermuteBytes(u32 low, u32 high, u32 selectors) {
  u32 result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint8_t byte = (u64{high} << 32 | low) >> 8 * (selectors & 7);
    result |= u32(selectors & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
  }
  return result;
}

template <class T>
Action OnBits(Instruction& in) {
  using U = std::make_unsigned_t<T>;
  static constexpr u32 kBits = 8 * sizeof(T);
  const std::string& op = in.op();
  if (op == "not") return in.Map<T>([](T a) { return T(~a); });
  if (op == "shl") return in.Map<T, u32>([](T a, u32 n) { return n < kBits ? u64(a) << n : 0; });
  if (op == "shr") {
    return in.Map<T, u32>([](T a, u32 n) { return T(n < kBits ? a >> n : a >> (kBits - 1) >> 1); });
  }
  if (op == "popc") return in.Map<U>([](U a) { return __builtin_popcountll(a); });
  if (op == "clz") {
    return in.Map<U>([](U a) { return a == 0 ? kBits : __builtin_clzll(a) - (64 - kBits); });
  }
  if (op == "brev") {
    return in.Map<U>([](U a) {
      U reversed = 0;
      for (u32 i = 0; i < kBits; ++i) reversed |= (a >> i & 1) << (kBits - 1 - i);
      return reversed;
    });
  }
  if (op == "bfi") {
    return in.Map<U, U, uint8_t, uint8_t>([](U field, U into, uint8_t at, uint8_t count) {
      return at >= kBits ? into
                         : U((into & ~(LowBits(count) << at)) | (field & LowBits(count)) << at);
    });
  }
  if (std::is_signed_v<T>) return {};
  if (op == "bfe") {
    return in.Map<U, uint8_t, uint8_t>(
        [](U a, uint8_t at, uint8_t count) { return at >= kBits ? 0 : a >> at & LowBits(count); });
  }
  if (kBits != 32) return {};
  if (op == "prmt") return in.Map<u32, u32, u32>(&PermuteBytes);
  if (op == "bmsk" && in.Take("clamp")) {
    return in.Map<u32, u32>([](u32 at, u32 count) { return at < 32 ? LowBits(count) << at : 0; });
  }
  if (op == "shf" && in.Take("wrap")) {
    const bool left = in.Take("l");
    if (!left && !in.Take("r")) return {};
    return in.Map<u32, u32, u32>([left](u32 low, u32 high, u32 n) {
      return (u64{high} << 32 | low) >> (left ? 32 - n % 32 : n % 32);
    });
  }
  return {};
}

template <class T>
Action OnIntegers(Instruction& in) {
  const std::string& op = in.op();
  if (const bool sets = in.Take("cc"); sets || op == "addc" || op == "subc" || op == "madc") {
    return WithCarry<T>(in, sets);
  }
  if (op == "add") return in.Map<u64, u64>([](u64 a, u64 b) { return a + b; });
  if (op == "sub") return in.Map<u64, u64>([](u64 a, u64 b) { return a - b; });
  if (op == "neg") return in.Map<u64>([](u64 a) { return -a; });
  if (op == "mul" || op == "mad") return Multiply<T>(in);
  if (op == "min") return in.Map<T, T>([](T a, T b) { return std::min(a, b); });
  if (op == "max") return in.Map<T, T>([](T a, T b) { return std::max(a, b); });
  if (op == "div" || op == "rem") {
    return in.Map<T, T>([divides = op == "div"](T a, T b) {
      if (b == 0) throw Fault("an integer division by zero");
      return T(divides ? a / b : a % b);
    });
  }
  return OnBits<T>(in);
}

template <class To, class From>
Action Convert(Instruction& in) {
  if constexpr (std::is_floating_point_v<From>) {
    using Rounding = From (*)(From);
    const Rounding round = in.Take("rzi")   ? Rounding(std::trunc)
                           : in.Take("rmi") ? Rounding(std::floor)
                           : in.Take("rpi") ? Rounding(std::ceil)
                           : in.Take("rni") ? Rounding(std::nearbyint)
                                            : nullptr;
    if (round != nullptr) {
      return in.Map<From>([round](From a) -> To {
        using Limits = std::numeric_limits<To>;
        if (!std::is_integral_v<To>) return round(a);
        a = a != a ? 0 : round(a);
        return a >= From(Limits::max()) ? Limits::max() : std::max<From>(a, Limits::lowest());
      });
    }
    if (std::is_integral_v<To>) return {};
    if (in.Take("sat")) return in.Map<From>([](From a) { return To(a > 1 ? 1 : a > 0 ? a : 0); });
  }
  if (std::is_floating_point_v<To>) in.Take("rn");
  return in.Map<From>([](From a) { return static_cast<To>(a); });
}

Action DecodeConversion(Instruction& in) {
  if (in.Take("f16")) {
    if (!in.Take("f32")) return {};
    if (in.Take("rn")) return in.Map<float>([](float a) { return static_cast<_Float16>(a); });
    return in.Map<_Float16>([](_Float16 a) { return static_cast<float>(a); });
  }
  return in.TakeType([&](auto from) {
    return in.TakeType([&](auto to) { return Convert<decltype(to), decltype(from)>(in); });
  });
}

}  // namespace

Action DecodeArithmetic(Instruction& in) {
  const std::string& op = in.op();
  if (op == "cvt") return DecodeConversion(in);
  return in.TakeType([&](auto zero) -> Action {
    using T = decltype(zero);
    if (op == "and") return in.Map<u64, u64>([](u64 a, u64 b) { return a & b; });
    if (op == "or") return in.Map<u64, u64>([](u64 a, u64 b) { return a | b; });
    if (op == "xor") return in.Map<u64, u64>([](u64 a, u64 b) { return a ^ b; });
    if (op == "selp") {
      return in.Map<u64, u64, u64>([](u64 a, u64 b, u64 first) { return first & 1 ? a : b; });
    }
    if constexpr (sizeof(T) == 1) {  // A predicate is its register's lowest bit.
      return op == "not" ? in.Map<u64>([](u64 a) { return ~a; }) : Action();
    } else if (op == "setp") {
      return Compare<T>(in);
    } else if constexpr (std::is_floating_point_v<T>) {
      return OnFloats<T>(in);
    } else {
      return OnIntegers<T>(in);
    }
  });
}

}  // namespace ptx
