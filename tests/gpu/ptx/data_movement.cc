// Instructions that move values between registers, lanes and memory.
#include "tests/gpu/ptx/instruction.h"

namespace ptx {
namespace {

// Also joins the elements of a vector into one register, or takes them apart.
template <class T>
Action Move(Instruction& in) {
  const std::vector<int>&targets = in.operands[0], &sources = in.operands[1];
  if (targets.size() == sources.size()) return in.Map<uint64_t>([](uint64_t a) { return a; });
  const int bits = 8 * sizeof(T) / std::max(targets.size(), sources.size());
  return [=](Warp& warp, Mask active) {
    ForEachLane(active, [&](int lane) {
      uint64_t whole = 0;
      const uint64_t part = sources.size() == 1 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1;
      for (size_t i = 0; i < sources.size(); ++i) {
        whole |= (warp.registers[sources[i]][lane] & part) << i * bits;
      }
      for (size_t i = 0; i < targets.size(); ++i) {
        warp.registers[targets[i]][lane] = whole >> i * bits;
      }
    });
  };
}

// Addresses are the host's own, but for shared memory's, which are offsets.
struct Address {
  Address(Instruction& in, const std::vector<int>& operand)
      : base(operand[0]),
        offset(operand.size() > 1 ? operand[1] : -1),
        is_shared(in.Take("shared")) {
    in.Take("global") || in.Take("param") || in.Take("local") || in.Take("const");
    // One thread runs at a time, so orders, scopes and caches make no difference.
    for (const char* part : {"volatile", "relaxed", "gpu", "nc", "cg", "v2", "v4"}) in.Take(part);
  }

  uint64_t operator()(const Warp& warp, int lane) const {
    const uint64_t sum = warp.registers[base][lane] + (offset < 0 ? 0 : warp.registers[offset][0]);
    return is_shared ? warp.shared->range().start + static_cast<uint32_t>(sum) : sum;
  }

  int base, offset;
  bool is_shared;
};

template <class T, bool kWrites>
Action Transfer(Instruction& in) {
  const Address address(in, in.operands[!kWrites]);
  return [address, values = in.operands[kWrites]](Warp& warp, Mask active) {
    ForEachLane(active, [&](int lane) {
      T* memory = reinterpret_cast<T*>(
          warp.Reach(address(warp, lane), sizeof(T), values.size(), lane, kWrites));
      for (int value : values) {
        if constexpr (kWrites) *memory++ = FromBits<T>(warp.registers[value][lane]);
        if constexpr (!kWrites) warp.registers[value][lane] = ToBits(*memory++);
      }
    });
  };
}

template <class T>
Action Atomic(Instruction& in) {
  const Address address(in, in.operands[1]);
  const bool swaps = in.Take("cas");
  if (!std::is_integral_v<T> || !(swaps || in.Take("add"))) return {};
  return [=, operands = in.operands](Warp& warp, Mask active) {
    ForEachLane(active, [&](int lane) {
      const auto at = [&](int i) { return FromBits<T>(warp.registers[operands[i][0]][lane]); };
      // Counts as a read, since atomics do not race with each other.
      T& memory = *reinterpret_cast<T*>(warp.Reach(address(warp, lane), sizeof(T), 1, lane, false));
      const T old = memory;
      memory = !swaps ? T(old + at(2)) : old == at(2) ? at(3) : old;
      warp.registers[operands[0][0]][lane] = ToBits(old);
    });
  };
}

Action Shuffle(Instruction& in) {
  const bool up = in.Take("up"), down = in.Take("down"), butterfly = in.Take("bfly");
  if (!(up || down || butterfly || in.Take("idx")) || !in.Take("sync")) return {};
  return [=, operands = in.operands](Warp& warp, Mask active) {
    const Register values = warp.registers[operands[1][0]];
    ForEachLane(active, [&](int lane) {
      const int step = warp.registers[operands[2][0]][lane] & 31;
      const int bounds = warp.registers[operands[3][0]][lane], fixed = bounds >> 8 & 31;
      const int limit = (lane & fixed) | (bounds & 31 & ~fixed);
      const int wanted = up          ? lane - step
                         : down      ? lane + step
                         : butterfly ? lane ^ step
                                     : (lane & fixed) | (step & ~fixed);
      const bool inside = up ? wanted >= limit : wanted <= limit;
      if (inside && (active >> wanted & 1) == 0) throw Fault("a shuffle from an inactive lane");
      warp.registers[operands[0][0]][lane] = values[inside ? wanted : lane];
      if (operands[0].size() > 1) warp.registers[operands[0][1]][lane] = inside;
    });
  };
}

Action Vote(Instruction& in) {
  const bool any = in.Take("any"), all = in.Take("all");
  if (!(any || all || in.Take("ballot")) || !in.Take("sync")) return {};
  return [=, operands = in.operands](Warp& warp, Mask active) {
    const Mask ayes = LanesWhere(warp.registers[operands[1][0]]);
    ForEachLane(active, [&](int lane) {
      const Mask voters = warp.registers[operands[2][0]][lane] & active, own = ayes & voters;
      warp.registers[operands[0][0]][lane] = any ? own != 0 : all ? own == voters : own;
    });
  };
}

Action ConvertAddress(Instruction& in) {
  const int sign = in.Take("to") ? -1 : 1;
  if (in.Take("global") || in.Take("local") || in.Take("param") || in.Take("const")) {
    return Move<uint64_t>(in);
  }
  if (!in.Take("shared")) return {};
  return [sign, target = in.operands[0][0], source = in.operands[1][0]](Warp& warp, Mask active) {
    ForEachLane(active, [&](int lane) {
      warp.registers[target][lane] =
          warp.registers[source][lane] + sign * warp.shared->range().start;
    });
  };
}

}  // namespace

Action DecodeDataMovement(Instruction& in) {
  const std::string& op = in.op();
  return in.TakeType([&](auto zero) -> Action {
    using T = decltype(zero);
    if (op == "mov") return Move<T>(in);
    if (op == "ld") return Transfer<T, false>(in);
    if (op == "st") return Transfer<T, true>(in);
    if (op == "atom") return Atomic<T>(in);
    if (op == "cvta") return ConvertAddress(in);
    if (op == "shfl") return Shuffle(in);
    if (op == "vote") return Vote(in);
    return {};
  });
}

}  // namespace ptx
