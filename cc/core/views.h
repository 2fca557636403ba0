// Non-owning views of the arrays that kernels read and write. All are row-major.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "cc/core/dtype.h"

namespace segops {

template <class T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(T* data, int64_t size) : data_(data), size_(size) {}
  template <class Container, class = std::enable_if_t<std::is_convertible_v<
                                 decltype(std::declval<Container&>().data()), T*>>>
  constexpr Span(Container&& container) : Span(container.data(), container.size()) {}

  constexpr T* data() const { return data_; }
  constexpr int64_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr T* begin() const { return data_; }
  constexpr T* end() const { return data_ + size_; }
  constexpr T& back() const { return data_[size_ - 1]; }
  constexpr T& operator[](int64_t i) const { return data_[i]; }
  constexpr Span first(int64_t count) const { return {data_, count}; }
  constexpr Span from(int64_t start) const { return {data_ + start, size_ - start}; }

 private:
  T* data_ = nullptr;
  int64_t size_ = 0;
};

// Whether `value` is in [0, limit).
constexpr bool InRange(int64_t value, int64_t limit) {
  return static_cast<uint64_t>(value) < static_cast<uint64_t>(limit);
}

using Shape = Span<const int64_t>;

// Signed 16-, 32- or 64-bit integers, read as a flat list. `name` and `shape` serve error messages.
struct IndexArray {
  const void* data = nullptr;
  int64_t size = 0;
  int element_size = 0;  // 0 for an optional argument that was left out.
  const char* name = "";
  Shape shape = {};

  static IndexArray Of(Span<const int64_t> values) { return {values.data(), values.size(), 8}; }

  bool present() const { return element_size != 0; }

  // Calls `visit` with a typed pointer to the first element.
  template <class Visitor>
  decltype(auto) Visit(Visitor&& visit) const {
    if (element_size == 8) return visit(static_cast<const int64_t*>(data));
    if (element_size == 4) return visit(static_cast<const int32_t*>(data));
    return visit(static_cast<const int16_t*>(data));
  }

  int64_t operator[](int64_t i) const {
    return Visit([i](auto* values) -> int64_t { return values[i]; });
  }
};

// Float32 or float64 factors, in the ComputeType of the data they multiply. An entry has one for
// each head, and the heads share a row's columns equally, in order. Bags have one head.
struct Weights {
  const void* data = nullptr;
  int element_size = 0;  // 0 when there are none.
  int64_t heads = 1;

  bool present() const { return element_size != 0; }

  int64_t entry_bytes() const { return heads * element_size; }
  Weights from(int64_t start) const {
    return {static_cast<const char*>(data) + start * entry_bytes(), element_size, heads};
  }

  template <class Visitor>
  decltype(auto) Visit(Visitor&& visit) const {
    if (element_size == 8) return visit(static_cast<const double*>(data));
    return visit(static_cast<const float*>(data));
  }
};

template <class Byte>
struct BasicMatrix {
  DType dtype;
  Byte* data;
  int64_t rows;
  int64_t cols;
  // The bytes between rows, for some columns of a larger matrix. Only jobs that say so take any.
  int64_t gap = 0;

  int64_t row_bytes() const { return cols * SizeOf(dtype); }
  Byte* row(int64_t i) const { return data + i * (row_bytes() + gap); }
  bool empty() const { return rows == 0 || cols == 0; }
  BasicMatrix<const char> view() const { return {dtype, data, rows, cols, gap}; }
  BasicMatrix slice(int64_t first, int64_t count) const {
    return {dtype, row(first), count, cols, gap};
  }
  BasicMatrix columns(int64_t first, int64_t count) const {
    const int64_t size = SizeOf(dtype);
    return {dtype, rows == 0 ? data : data + first * size, rows, count,
            gap + (cols - count) * size};
  }

  template <class T>
  auto* row_as(int64_t i) const {
    return reinterpret_cast<std::conditional_t<std::is_const_v<Byte>, const T, T>*>(row(i));
  }
};

using Matrix = BasicMatrix<char>;
using ConstMatrix = BasicMatrix<const char>;

// How a table's values are stored.
enum class Encoding : uint8_t {
  kPlain,  // As elements of their dtype. Only then may a table be read as a matrix.
};

// Rows to look up, which may lie in several shards, one after another. `dtype` is the type of their
// values once loaded, and so of a result.
struct Table : ConstMatrix {
  struct Shard {
    const char* data;
    int64_t first_row;
  };
  Span<const Shard> shards = {};  // Empty when `data` holds every row.
  Encoding encoding = Encoding::kPlain;

  // The bytes from one row to the next.
  int64_t stride() const {
    switch (encoding) {
      case Encoding::kPlain:
        break;
    }
    return row_bytes() + gap;
  }
};

}  // namespace segops
