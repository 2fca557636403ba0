// Runs a job on the CPU engine and on the GPU engine, and compares them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cc/core/engine.h"
#include "cuda/backend.h"

namespace segops::testing {

[[noreturn]] void Fail(const std::string& message);

#define EXPECT(...) \
  if (!(__VA_ARGS__)) ::segops::testing::Fail(Concat(__FILE__, ":", __LINE__, ": ", #__VA_ARGS__))

// Memory for both the host and the device. A block ends with its allocation, so an overrun shows.
class Blocks {
 public:
  // The block is full of garbage, and begins `offset` bytes past a multiple of 16.
  char* Allocate(int64_t bytes, int64_t offset = 0);
  // This one takes memory only where it is touched.
  char* Reserve(int64_t bytes);

  template <class T>
  T* Copy(const std::vector<T>& values) {
    T* copy = reinterpret_cast<T*>(Reserve(values.size() * sizeof(T)));
    std::copy(values.begin(), values.end(), copy);
    return copy;
  }

 private:
  std::vector<std::shared_ptr<void>> blocks_;
};

using Stream = std::shared_ptr<CUstream_st>;
Stream NewStream();

void Write(DType dtype, char* data, int64_t i, double value);
double Read(DType dtype, const char* data, int64_t i);

// A job's results. Asking for one again, as a second run does, gives the same memory.
class Outputs {
 public:
  explicit Outputs(bool misaligned) : misaligned_(misaligned) {}

  Matrix Get(int number, DType dtype, int64_t rows, int64_t cols = 1);
  // One that starts as a copy of `initial`.
  Matrix Get(int number, const ConstMatrix& initial);
  int64_t* Integers(int number, int64_t count) {
    return Get(number, DType::kInt64, count).row_as<int64_t>(0);
  }

  const std::map<int, Matrix>& all() const { return matrices_; }

 private:
  bool misaligned_;
  Blocks blocks_;
  std::map<int, Matrix> matrices_;
};

using Job = std::function<Status(Engine&, Outputs&)>;

struct Options {
  bool misaligned_outputs = false;
  bool reports_bad_values = true;
  bool compares_after_errors = false;
  int64_t failing_allocation = -1;  // Counted from 0, on the device and the host together.
};

struct Outcome {
  Status status;
  Outputs outputs;
  int waits = 0;
  int64_t scratch_bytes = 0;
};

Outcome RunOnGpu(const Job& job, const Options& options = {});

// Requires the CPU's error or its values, and the same bits in a second run.
Outcome Compare(const Job& job, const Options& options = {});

}  // namespace segops::testing
