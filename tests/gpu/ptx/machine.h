// What an instruction acts on: a warp's registers, and memory whose every access is checked.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <stdexcept>
#include <vector>

namespace ptx {

// Something that a card would refuse, or that is undefined on one, or that the runner lacks.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

constexpr int kLanes = 32;
using Mask = uint32_t;  // A bit for each lane.

// A register's value in each lane. Constants and addresses of variables get registers too.
using Register = std::array<uint64_t, kLanes>;

template <class T>
T FromBits(uint64_t bits) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(bits);
  T value;
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

// Signed integers are extended by their sign, as a load into a wider register must do.
template <class T>
uint64_t ToBits(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value);
  } else {
    std::conditional_t<sizeof(T) == 8, uint64_t,
                       std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>>
        bits;
    std::memcpy(&bits, &value, sizeof(T));
    return bits;
  }
}

template <class Visitor>
void ForEachLane(Mask lanes, const Visitor& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(__builtin_ctz(lanes));
}

inline Mask LanesWhere(const Register& predicate) {
  Mask lanes = 0;
  for (int lane = 0; lane < kLanes; ++lane) lanes |= (predicate[lane] & 1) << lane;
  return lanes;
}

struct Range {
  uint64_t start = 0, bytes = 0;

  bool Holds(uint64_t address, uint64_t size) const {
    return address - start < bytes && size <= bytes - (address - start);
  }
};

// The blocks that kernels may touch. Find gives an empty range for any other address.
void Allow(const void* start, uint64_t bytes);
uint64_t Forbid(const void* start);  // Returns the block's size.
Range FindAllowed(uint64_t address, uint64_t size);

// An allowed block of garbage, or null. One too large to fill takes memory only where it is used.
void* NewBlock(uint64_t bytes);
void DeleteBlock(void* block);

// One block's shared memory, and who has touched it since which barrier.
class SharedMemory {
 public:
  SharedMemory(int bytes, int warps, bool finds_races);

  Range range() const { return {reinterpret_cast<uint64_t>(data_.data()), bytes_}; }

  void StartBlock();
  void PassBarrier() { block_barrier_ = ++now_; }
  void PassBarrier(int warp) { warp_barriers_[warp] = ++now_; }

  // Throws if no barrier orders this after another thread's access, or if it reads garbage.
  void Touch(uint64_t address, int thread, bool writes);

 private:
  struct Access {
    int thread = 0;
    uint64_t time = 0;
  };
  // Two readers are enough to have one that is not the next writer.
  struct History {
    Access write, reads[2];
  };

  bool Precedes(const Access& access, int thread) const;

  struct alignas(16) Line {
    char bytes[16];
  };
  const uint64_t bytes_;
  std::vector<Line> data_;
  std::vector<History> histories_;
  std::vector<uint64_t> warp_barriers_;
  uint64_t now_ = 0, block_start_ = 0, block_barrier_ = 0;
};

struct Warp {
  int number;
  std::vector<Register> registers;
  SharedMemory* shared;
  Mask alive = 0;
  Mask carries = 0;
  Range last_used = {};

  // Throws unless `count` elements at `address` are allowed, and aligned to their whole size.
  char* Reach(uint64_t address, int element_bytes, int count, int lane, bool writes);
};

using Action = std::function<void(Warp&, Mask active)>;

}  // namespace ptx
