// Seeded inputs in buffers of exactly their size, so that a sanitizer sees any stray access.
#pragma once

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "cc/core/views.h"
#include "cc/cpu/runtime/element_types.h"

namespace segops {

class Random {
 public:
  explicit Random(uint64_t seed) : bits_(seed) {}

  int64_t Below(int64_t limit) { return bits_() % limit; }
  bool OneIn(int64_t count) { return Below(count) == 0; }

  // A third are 0, which makes one segment long or one row hot.
  std::vector<int64_t> Skewed(int64_t count, int64_t limit) {
    std::vector<int64_t> values(count);
    for (int64_t& value : values) value = OneIn(3) ? 0 : Below(limit);
    return values;
  }

 private:
  std::mt19937_64 bits_;
};

class Array {
 public:
  Array() = default;
  Array(DType dtype, int64_t rows, int64_t cols)
      : dtype_(dtype), rows_(rows), cols_(cols), bytes_(rows * cols * SizeOf(dtype)) {}

  Array& Fill(Random& random) {
    if (IsInteger(dtype_)) {
      for (char& byte : bytes_) byte = random.Below(256);
      return *this;
    }
    const DType real = !IsComplex(dtype_)            ? dtype_
                       : dtype_ == DType::kComplex64 ? DType::kFloat32
                                                     : DType::kFloat64;
    VisitFloat(real, [&](auto type) {
      using T = typename decltype(type)::Type;
      for (size_t at = 0; at < bytes_.size(); at += sizeof(T)) {
        const T value = hwy::ConvertScalarTo<T>(0.5f + random.Below(100) / 99.0f);
        std::memcpy(&bytes_[at], &value, sizeof(T));
      }
    });
    return *this;
  }

  Matrix out() { return {dtype_, bytes_.data(), rows_, cols_}; }
  ConstMatrix in() const { return {dtype_, bytes_.data(), rows_, cols_}; }
  char* data() { return bytes_.data(); }
  int64_t* integers() { return reinterpret_cast<int64_t*>(data()); }
  bool operator==(const Array& other) const { return bytes_ == other.bytes_; }

 private:
  DType dtype_ = DType::kInt8;
  int64_t rows_ = 0;
  int64_t cols_ = 0;
  std::vector<char> bytes_;
};

class Indices {
 public:
  Indices(const std::vector<int64_t>& values, int element_size, std::vector<int64_t> shape = {})
      : element_size_(element_size),
        shape_(shape.empty() ? std::vector<int64_t>{static_cast<int64_t>(values.size())} : shape),
        bytes_(values.size() * element_size) {
    for (size_t i = 0; i < values.size(); ++i) Set(i, values[i]);
  }

  void Set(int64_t i, int64_t value) {
    std::memcpy(&bytes_[i * element_size_], &value, element_size_);
  }

  IndexArray view() const {
    return {bytes_.data(), static_cast<int64_t>(bytes_.size()) / element_size_, element_size_,
            "ids", shape_};
  }

 private:
  int element_size_;
  std::vector<int64_t> shape_;
  std::vector<char> bytes_;
};

}  // namespace segops
