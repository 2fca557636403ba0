// The views through which kernels reach arrays. Layouts are run-time values, which keeps the
// number of kernels down; every thread takes the same branch on them.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>

#include "cc/core/views.h"
#include "cuda/execution.h"

namespace segops::gpu {

// The last i in [from, end) for which holds(i), given that those come first. `from` is not tested.
// Takes time in the logarithm of the distance, and stays in range whatever `holds` says.
template <class Predicate>
SEGOPS_DEVICE int64_t LastWhere(int64_t from, int64_t end, const Predicate& holds) {
  int64_t step = 1;
  for (; step < end - from && holds(from + step); step *= 2) from += step;
  while ((step /= 2) > 0) {
    if (step < end - from && holds(from + step)) from += step;
  }
  return from;
}

// Signed integers of 2, 4 or 8 bytes. Without an array, element i is i.
struct Integers {
  void* data = nullptr;
  int element_size = 0;

  static Integers Of(const IndexArray& array) {
    return {const_cast<void*>(array.data), array.element_size};
  }

  // Room for `count` values from -1 to `highest`.
  static Integers Allocate(Execution& execution, int64_t count, int64_t highest) {
    const int element_size = highest <= std::numeric_limits<int32_t>::max() ? 4 : 8;
    return {execution.Scratch(count, element_size), element_size};
  }

  // values[j] = (*this)[position(j)], with one branch on the type for all the loads.
  template <int kSize, class Position>
  SEGOPS_DEVICE void Gather(const Position& position, int64_t (&values)[kSize]) const {
    const auto fill = [&](auto* array) {
      SEGOPS_UNROLL
      for (int j = 0; j < kSize; ++j) values[j] = array[position(j)];
    };
    if (element_size == 4) return fill(static_cast<const int32_t*>(data));
    if (element_size == 8) return fill(static_cast<const int64_t*>(data));
    if (element_size == 2) return fill(static_cast<const int16_t*>(data));
    SEGOPS_UNROLL
    for (int j = 0; j < kSize; ++j) values[j] = position(j);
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
  static constexpr int64_t kWarp = 32;

  static constexpr int64_t Threads(int64_t items) { return CeilDiv(items, kWarp * kItems) * kWarp; }
  static constexpr int64_t Item(int64_t thread, int k) {
    return (thread / kWarp * kItems + k) * kWarp + thread % kWarp;
  }
};

// Copies host values, a whole number of 8-byte words each, to the device.
void UploadWords(Execution& execution, const void* values, int64_t words, void* target);

template <class T>
const T* Upload(Execution& execution, Span<const T> values) {
  static_assert(sizeof(T) % 8 == 0);
  T* copy = execution.Scratch<T>(values.size());
  UploadWords(execution, values.data(), values.size() * sizeof(T) / 8, copy);
  return copy;
}

// Host values for a kernel. A short list travels among its arguments, which saves a launch.
template <class T>
class HostList {
 public:
  HostList(Execution& execution, Span<const T> values) : size_(values.size()) {
    if (size_ > kInline) {
      uploaded_ = Upload(execution, values);
    } else {
      std::copy(values.begin(), values.end(), inline_);
    }
  }

  constexpr int64_t size() const { return size_; }
  SEGOPS_DEVICE T operator[](int64_t i) const {
    if (size_ > kInline) return uploaded_[i];
    return inline_[i];
  }

 private:
  static constexpr int64_t kInline = 10;

  int64_t size_;
  const T* uploaded_ = nullptr;
  T inline_[kInline] = {};
};

// The addresses of a table's rows.
class TableRows {
 public:
  TableRows(Execution& execution, const Table& table)
      : data_(table.data),
        stride_(table.stride()),
        shards_(Upload(execution, table.shards)),
        num_shards_(table.shards.size()),
        alignment_(CommonAlignment(table.data, stride_)) {
    for (const Table::Shard& shard : table.shards) {
      alignment_ = CommonAlignment(alignment_, shard.data);
    }
  }

  int alignment() const { return alignment_; }

  // A row outside the table gives an address that must not be read.
  template <int kSize>
  SEGOPS_DEVICE void Locate(const int64_t (&rows)[kSize], const char* (&addresses)[kSize]) const {
    const auto locate = [this](const char* first, uint64_t row) {
      return reinterpret_cast<const char*>(reinterpret_cast<uint64_t>(first) + row * stride_);
    };
    if (num_shards_ == 0) {
      SEGOPS_UNROLL
      for (int j = 0; j < kSize; ++j) addresses[j] = locate(data_, rows[j]);
      return;
    }
    SEGOPS_UNROLL
    for (int j = 0; j < kSize; ++j) {
      const Table::Shard shard = shards_[LastWhere(
          0, num_shards_, [&](int64_t s) { return shards_[s].first_row <= rows[j]; })];
      addresses[j] = locate(shard.data, rows[j] - shard.first_row);
    }
  }

  SEGOPS_DEVICE const char* operator[](int64_t row) const {
    const char* address[1];
    Locate({row}, address);
    return address[0];
  }

 private:
  const char* data_;
  int64_t stride_;
  const Table::Shard* shards_;
  int64_t num_shards_;
  int alignment_;
};

}  // namespace segops::gpu
