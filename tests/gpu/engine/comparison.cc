#include "tests/gpu/engine/comparison.h"

#include <cuda_runtime_api.h>

#include <cstring>
#include <stdexcept>

#include "cc/bindings/standalone_context.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/runtime/element_types.h"
#include "cuda/engine.h"

namespace segops::testing {
namespace {

class CountedMemory final : public gpu::Memory {
 public:
  explicit CountedMemory(int64_t failing_allocation) : until_failure_(failing_allocation) {}

  void* OnDevice(int64_t bytes) override {
    device_bytes += bytes;
    return Allocate(&cudaMalloc, &cudaFree, bytes);
  }
  void* OnHost(int64_t bytes) override { return Allocate(&cudaMallocHost, &cudaFreeHost, bytes); }

  int64_t device_bytes = 0;

 private:
  void* Allocate(cudaError_t (*allocate)(void**, size_t), cudaError_t (*free)(void*),
                 int64_t bytes) {
    void* block;
    if (until_failure_-- == 0 || allocate(&block, bytes) != cudaSuccess) return nullptr;
    return blocks_.emplace_back(block, free).get();
  }

  int64_t until_failure_;
  std::vector<std::shared_ptr<void>> blocks_;
};

std::string Describe(const Status& status) { return status.ok() ? "no error" : status.message(); }

bool SameBits(const Matrix& a, const Matrix& b) {
  return a.empty() || std::memcmp(a.data, b.data, a.rows * a.row_bytes()) == 0;
}

// The tolerances of tests/helpers.py.
void ExpectClose(int number, const Matrix& got, const Matrix& want) {
  EXPECT(got.dtype == want.dtype && got.rows == want.rows && got.cols == want.cols);
  if (SameBits(got, want)) return;
  if (!IsFloat(got.dtype)) Fail(Concat("output ", number, " differs"));
  constexpr double kTolerances[] = {1e-3, 8e-3, 1e-5, 1e-12};
  const double relative = kTolerances[static_cast<int>(got.dtype)];
  for (int64_t i = 0; i < got.rows * got.cols; ++i) {
    const double a = Read(got.dtype, got.data, i), b = Read(want.dtype, want.data, i);
    const double allowed = std::isinf(b) ? 0 : std::min(relative, 1e-5) + relative * std::abs(b);
    if (!Ties(a, b) && !(std::abs(a - b) <= allowed)) {
      Fail(Concat("output ", number, "[", i / got.cols, ",", i % got.cols, "] = ", a, ", not ", b));
    }
  }
}

}  // namespace

void Fail(const std::string& message) { throw std::runtime_error(message); }

char* Blocks::Reserve(int64_t bytes) {
  void* block;
  EXPECT(cudaMallocManaged(&block, std::max<int64_t>(bytes, 1), cudaMemAttachGlobal) ==
         cudaSuccess);
  return static_cast<char*>(blocks_.emplace_back(block, &cudaFree).get());
}

char* Blocks::Allocate(int64_t bytes, int64_t offset) {
  return static_cast<char*>(std::memset(Reserve(offset + bytes), 0x5A, offset + bytes)) + offset;
}

Stream NewStream() {
  cudaStream_t stream;
  EXPECT(cudaStreamCreate(&stream) == cudaSuccess);
  return {stream, &cudaStreamDestroy};
}

void Write(DType dtype, char* data, int64_t i, double value) {
  const auto write = [&](auto type) {
    using T = typename decltype(type)::Type;
    if constexpr (std::is_integral_v<T>) {
      reinterpret_cast<T*>(data)[i] = static_cast<T>(static_cast<int64_t>(value));
    } else {
      reinterpret_cast<T*>(data)[i] = hwy::ConvertScalarTo<T>(static_cast<ComputeT<T>>(value));
    }
  };
  IsFloat(dtype) ? VisitFloat(dtype, write) : VisitInteger(dtype, write);
}

double Read(DType dtype, const char* data, int64_t i) {
  return VisitFloat(dtype, [&](auto type) -> double {
    using T = typename decltype(type)::Type;
    return hwy::ConvertScalarTo<ComputeT<T>>(reinterpret_cast<const T*>(data)[i]);
  });
}

Matrix Outputs::Get(int number, DType dtype, int64_t rows, int64_t cols) {
  if (matrices_.count(number) == 0) {
    char* data = blocks_.Allocate(rows * cols * SizeOf(dtype), misaligned_ ? SizeOf(dtype) : 0);
    matrices_[number] = {dtype, data, rows, cols};
  }
  EXPECT(matrices_[number].rows == rows);
  return matrices_[number];
}

Matrix Outputs::Get(int number, const ConstMatrix& initial) {
  const bool is_new = matrices_.count(number) == 0;
  const Matrix matrix = Get(number, initial.dtype, initial.rows, initial.cols);
  if (is_new) std::copy_n(initial.data, initial.rows * initial.row_bytes(), matrix.data);
  return matrix;
}

Outcome RunOnGpu(const Job& job, const Options& options) {
  const Stream stream = NewStream();
  CountedMemory memory(options.failing_allocation);
  gpu::Execution execution(stream.get(), memory, options.reports_bad_values);
  Outcome outcome{{}, Outputs(options.misaligned_outputs)};
  for (;; ++outcome.waits) {
    std::optional<Status> status = execution.Advance([&] {
      gpu::GpuEngine engine(execution);
      return job(engine, outcome.outputs);
    });
    EXPECT(gpu::Synchronize(stream.get()).ok() && outcome.waits < 20);
    if (!status) continue;
    outcome.status = std::move(*status);
    outcome.scratch_bytes = memory.device_bytes;
    return outcome;
  }
}

Outcome Compare(const Job& job, const Options& options) {
  Isa isa;
  EXPECT(DefaultIsa(&isa).ok());
  StandaloneContext context(isa, 1);
  CpuEngine cpu(context);
  Outputs wanted(options.misaligned_outputs);
  const Status status = job(cpu, wanted);

  Outcome got = RunOnGpu(job, options);
  const Outcome reversed = RunOnGpu(job, options);  // The runner reverses every other stream.
  if (Describe(got.status) != Describe(status) || got.status.code() != status.code()) {
    Fail(Concat("got: ", Describe(got.status), "; wanted: ", Describe(status)));
  }
  EXPECT(Describe(reversed.status) == Describe(status));
  if (!status.ok() && !options.compares_after_errors) return got;
  EXPECT(got.outputs.all().size() == wanted.all().size());
  for (const auto& [number, matrix] : got.outputs.all()) {
    ExpectClose(number, matrix, wanted.all().at(number));
    EXPECT(SameBits(matrix, reversed.outputs.all().at(number)));
  }
  return got;
}

}  // namespace segops::testing
