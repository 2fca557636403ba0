// Runs a job on the CPU engine and on the GPU engine over the host backend, and compares them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cc/core/engine.h"

namespace segops::testing {

[[noreturn]] void Fail(const std::string& message);

#define EXPECT(...) \
  if (!(__VA_ARGS__)) ::segops::testing::Fail(Concat(__FILE__, ":", __LINE__, ": ", #__VA_ARGS__))

// Blocks full of garbage. Each ends where its allocation does, so that a sanitizer sees an overrun.
class Blocks {
 public:
  // The block begins `offset` bytes past a multiple of 16.
  char* Allocate(int64_t bytes, int64_t offset = 0);

 private:
  std::vector<std::shared_ptr<void>> blocks_;
};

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
  int64_t launches = 0;  // Copies and library calls too.
  int64_t scratch_bytes = 0;
};

Outcome RunOnGpu(const Job& job, const Options& options = {}, bool reverses_threads = false);

// Requires the CPU's error or its values, and the same bits with the threads in either order.
Outcome Compare(const Job& job, const Options& options = {});

}  // namespace segops::testing
