// From an instruction's name and registers to what it does. The families are in separate files.
#pragma once

#include <algorithm>
#include <string>

#include "tests/gpu/ptx/machine.h"
#include "tests/gpu/ptx/source.h"

namespace ptx {

// Decoding takes each part of the name that it has understood. One left over is an error.
class Instruction {
 public:
  Instruction(const std::string& name, std::vector<std::vector<int>> operands)
      : operands(std::move(operands)), parts_(Split(name, ".")), op_(parts_[0]) {
    parts_.erase(parts_.begin());
  }

  const std::string& op() const { return op_; }
  bool is_understood() const { return parts_.empty(); }

  bool Take(const char* part) {
    const auto found = std::find(parts_.begin(), parts_.end(), part);
    if (found == parts_.end()) return false;
    parts_.erase(found);
    return true;
  }

  // Takes the last part, and gives visit(a zero of that type), or nothing if it is no type.
  template <class Visitor>
  Action TakeType(const Visitor& visit) {
    if (parts_.empty()) return {};
    const std::string type = parts_.back();
    parts_.pop_back();
    if (type == "pred") return visit(bool());
    if (type == "f32") return visit(float());
    if (type == "f64") return visit(double());
    if (type == "s8") return visit(int8_t());
    if (type == "s16") return visit(int16_t());
    if (type == "s32") return visit(int32_t());
    if (type == "s64") return visit(int64_t());
    if (type == "u8" || type == "b8") return visit(uint8_t());
    if (type == "u16" || type == "b16") return visit(uint16_t());
    if (type == "u32" || type == "b32") return visit(uint32_t());
    if (type == "u64" || type == "b64") return visit(uint64_t());
    return {};
  }

  // In each active lane, operand 0 = function(the others), which have the types `Inputs`.
  template <class... Inputs, class Function>
  Action Map(Function function) const {
    if (operands.size() != 1 + sizeof...(Inputs)) return {};
    for (const std::vector<int>& operand : operands) {
      if (operand.size() != 1) return {};
    }
    return MapAt<Inputs...>(function, std::index_sequence_for<Inputs...>());
  }

  // Registers. A vector has several, and an address has a base and perhaps an offset.
  const std::vector<std::vector<int>> operands;

 private:
  template <class... Inputs, class Function, size_t... kAt>
  Action MapAt(Function function, std::index_sequence<kAt...>) const {
    const std::array sources = {operands[kAt + 1][0]...};
    return [function, sources, target = operands[0][0]](Warp& warp, Mask active) {
      Register* registers = warp.registers.data();
      const auto result = [&](int lane) {
        return ToBits(function(FromBits<Inputs>(registers[sources[kAt]][lane])...));
      };
      if (active != ~Mask{0}) {
        return ForEachLane(active, [&](int lane) { registers[target][lane] = result(lane); });
      }
      Register results;  // Apart from the sources, so that the loop vectorises.
      for (int lane = 0; lane < kLanes; ++lane) results[lane] = result(lane);
      registers[target] = results;
    };
  }

  Words parts_;
  std::string op_;
};

// Each gives nothing for an instruction that it does not know.
Action DecodeArithmetic(Instruction& instruction);
Action DecodeDataMovement(Instruction& instruction);

}  // namespace ptx
