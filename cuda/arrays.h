// The views through which kernels reach arrays. Layouts are run-time values, which keeps the
// number of kernels down; every thread takes the same branch on them.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>

#include "cc/core/views.h"
#include "cuda/launch.h"

namespace segops::gpu {

template <class To, class From>
SEGOPS_DEVICE To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// For numbers that are not negative.
SEGOPS_DEVICE int64_t Divide(uint64_t dividend, uint64_t divisor, int64_t* remainder) {
  const uint64_t quotient = dividend / divisor;
  *remainder = dividend - quotient * divisor;
  return quotient;
}

// `flag` is Execution::Flag(), or null where bad values need no report.
SEGOPS_DEVICE void Raise(int* flag) {
  if (flag != nullptr) *flag = 1;
}

// For what another block has written during this launch, of which the L1 cache knows nothing.
template <class T>
SEGOPS_DEVICE T LoadPastCache(const T* address) {
  using Word = std::conditional_t<alignof(T) >= 16, uint4, uint32_t>;
  struct {
    Word words[sizeof(T) / sizeof(Word)];
  } copy;
  SEGOPS_UNROLL
  for (size_t i = 0; i < std::size(copy.words); ++i) {
    copy.words[i] = __ldcg(reinterpret_cast<const Word*>(address) + i);
  }
  return BitCast<T>(copy);
}

// Signed integers of 2, 4 or 8 bytes. Without an array, element i is i.
struct Integers {
  void* data = nullptr;
  int element_size = 0;

  static constexpr Integers Of(const IndexArray& array) {
    return {const_cast<void*>(array.data), array.element_size};
  }

  // Room for `count` values from -1 to `highest`.
  static Integers Allocate(Execution& execution, int64_t count, int64_t highest) {
    const int element_size = highest <= std::numeric_limits<int32_t>::max() ? 4 : 8;
    return {execution.Scratch(count, element_size), element_size};
  }

  Integers from(int64_t start) const {
    return {static_cast<char*>(data) + start * element_size, element_size};
  }

  // Calls `visit` with a typed pointer, if there is an array. Ids are mostly of 8 bytes.
  template <class Visitor>
  SEGOPS_DEVICE void Visit(const Visitor& visit) const {
    const auto as = [&](auto zero) { visit(InGlobalMemory(static_cast<decltype(zero)*>(data))); };
    if (__builtin_expect(element_size == 8, 1)) return as(int64_t());
    if (element_size == 4) return as(int32_t());
    if (element_size == 2) return as(int16_t());
  }

  // values[j] = (*this)[position(j)], with one branch on the type for all the loads.
  template <int kSize, class Position>
  SEGOPS_DEVICE void Gather(const Position& position, int64_t (&values)[kSize]) const {
    SEGOPS_UNROLL
    for (int j = 0; j < kSize; ++j) values[j] = position(j);
    Visit([&](auto* array) {
      SEGOPS_UNROLL
      for (int j = 0; j < kSize; ++j) values[j] = array[position(j)];
    });
  }

  SEGOPS_DEVICE int64_t operator[](int64_t i) const {
    int64_t value[1];
    Gather([i](int) { return i; }, value);
    return value[0];
  }

  SEGOPS_DEVICE void Set(int64_t i, int64_t value) const {
    if (element_size == 4) {
      static_cast<int32_t*>(data)[i] = static_cast<int32_t>(value);
    } else if (element_size == 8) {
      static_cast<int64_t*>(data)[i] = value;
    } else {
      static_cast<int16_t*>(data)[i] = static_cast<int16_t>(value);
    }
  }
};

// Bytes that move in one instruction.
template <int kBytes>
struct alignas(kBytes) Bits {
  using Word =
      std::conditional_t<kBytes == 1, uint8_t, std::conditional_t<kBytes == 2, uint16_t, uint32_t>>;
  Word words[kBytes / sizeof(Word)];
};

constexpr int kVectorBytes = 16;

// The largest power of two, up to a vector, that divides each of these addresses and sizes.
template <class... Values>
int CommonAlignment(Values... values) {
  const uint64_t bits = (uint64_t{kVectorBytes} | ... | (uint64_t)values);
  return static_cast<int>(bits & -bits);
}

// Calls `visit` with a null pointer to the Bits of `bytes` bytes.
template <class Visitor>
void VisitBits(int bytes, const Visitor& visit) {
  if (bytes == 16) return visit(static_cast<Bits<16>*>(nullptr));
  if (bytes == 8) return visit(static_cast<Bits<8>*>(nullptr));
  if (bytes == 4) return visit(static_cast<Bits<4>*>(nullptr));
  if (bytes == 2) return visit(static_cast<Bits<2>*>(nullptr));
  return visit(static_cast<Bits<1>*>(nullptr));
}

// Gives each thread kItems items, a warp apart, so that it has several loads in flight and each
// load of a warp covers adjacent items.
template <int kItems>
struct WarpStrided {
  static constexpr int64_t kWarp = kWarpLanes;

  static constexpr int64_t Threads(int64_t items) { return CeilDiv(items, kWarp * kItems) * kWarp; }
  static constexpr int64_t Item(int64_t thread, int k) {
    return (thread / kWarp * kItems + k) * kWarp + thread % kWarp;
  }
};

// The addresses of a table's rows.
class TableRows {
 public:
  TableRows() = default;

  TableRows(Execution& execution, const Table& table) {
    std::vector<Shard> shards;
    for (const auto& [data, first_row] : table.shards) {
      shards.push_back({data, first_row, table.stride()});
    }
    if (shards.empty()) shards.push_back({table.data, 0, table.stride()});
    Take(execution, shards);
  }

  // The rows of some matrices, one after another.
  TableRows(Execution& execution, const std::vector<ConstMatrix>& matrices) {
    std::vector<Shard> shards;
    int64_t first_row = 0;
    for (const ConstMatrix& matrix : matrices) {
      shards.push_back({matrix.data, first_row, matrix.row_bytes() + matrix.gap});
      first_row += matrix.rows;
    }
    Take(execution, shards);
  }

  int alignment() const { return alignment_; }
  constexpr bool has_shards() const { return num_shards_ > 1; }

  SEGOPS_DEVICE const char* InOnlyShard(int64_t row) const {
    return first_.data + row * first_.stride;
  }

  SEGOPS_DEVICE const char* operator[](int64_t row) const {
    if (!has_shards()) return InOnlyShard(row);
    const Shard& shard =
        shards_[LastWhere(0, num_shards_, [&](int64_t s) { return shards_[s].first_row <= row; })];
    return shard.data + (row - shard.first_row) * shard.stride;
  }

 private:
  struct Shard {
    const char* data;
    int64_t first_row;
    int64_t stride;
  };

  void Take(Execution& execution, const std::vector<Shard>& shards) {
    first_ = shards[0];
    num_shards_ = shards.size();
    if (num_shards_ > 1) shards_ = execution.Upload<Shard>(shards);
    for (const Shard& shard : shards) {
      alignment_ = CommonAlignment(alignment_, shard.data, shard.stride);
    }
  }

  Shard first_ = {};
  const Shard* shards_ = nullptr;
  int num_shards_ = 0;
  int alignment_ = kVectorBytes;
};

}  // namespace segops::gpu
