#include <cuda_runtime.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/version.cuh>
#include <limits>

#include "cuda/backend.h"
#include "cuda_targets.h"  // From cmake/cuda.cmake.

namespace segops::gpu {
namespace {

std::string FormatVersion(int version) { return Concat(version / 1000, ".", version % 1000 / 10); }

Status OldDriver(int driver) {
  return {Status::Code::kFailedPrecondition,
          Concat("it was built with CUDA ", FormatVersion(CUDART_VERSION),
                 ", but the NVIDIA driver supports only CUDA ", FormatVersion(driver),
                 ". Update the driver, or rebuild it with an older nvcc")};
}

Status FromCuda(cudaError_t error) {
  if (error == cudaSuccess) return {};
  cudaGetLastError();  // CUB would take it for a failure of its next call.
  return {Status::Code::kFailedPrecondition,
          Concat(cudaGetErrorName(error), " in tf_segops: ", cudaGetErrorString(error))};
}

// Machine code runs on later cards of the same major version. PTX runs on any later card, but only
// a driver as recent as the compiler can translate it.
Status CheckCard(int capability, int driver) {
  for (int compiled : kMachineCode) {
    if (compiled / 10 == capability / 10 && compiled <= capability) return {};
  }
  const std::string card = Concat(capability / 10, ".", capability % 10);
  if (capability < kOldestCard) {
    return {Status::Code::kFailedPrecondition,
            Concat("it was built with CUDA ", FormatVersion(CUDART_VERSION),
                   ", which has no code for a card of compute capability ", card,
                   ". Rebuild it with nvcc 12")};
  }
  return driver >= CUDART_VERSION / 10 * 10 ? Status() : OldDriver(driver);
}

template <class T>
cudaError_t SortAs(Stream stream, Pairs input, Pairs output, int64_t count, int bits,
                   Workspace* workspace) {
  // CUB takes the width of its offsets from the type of the count. Payloads can number the pairs,
  // so their type holds it.
  return cub::DeviceRadixSort::SortPairs(
      workspace->data, workspace->bytes, static_cast<const T*>(input.keys),
      static_cast<T*>(output.keys), static_cast<const T*>(input.payloads),
      static_cast<T*>(output.payloads), static_cast<T>(count), 0, bits, stream);
}

template <class T>
cudaError_t SumAs(Stream stream, void* values, int64_t count, Workspace* workspace) {
  T* in_place = static_cast<T*>(values);
  return cub::DeviceScan::InclusiveSum(workspace->data, workspace->bytes, in_place, in_place,
                                       static_cast<T>(count), stream);
}

}  // namespace

Status CheckCards() {
  int driver = 0, cards = 0;
  cudaDriverGetVersion(&driver);
  const cudaError_t error = cudaGetDeviceCount(&cards);
  cudaGetLastError();
  if (driver > 0 && error == cudaErrorInsufficientDriver) return OldDriver(driver);
  for (int card = 0; error == cudaSuccess && card < cards; ++card) {
    int major, minor;
    SEGOPS_TRY(FromCuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, card)));
    SEGOPS_TRY(FromCuda(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, card)));
    SEGOPS_TRY(CheckCard(10 * major + minor, driver));
  }
  return {};
}

Status SetBytes(Stream stream, void* target, int value, int64_t bytes) {
  return FromCuda(cudaMemsetAsync(target, value, bytes, stream));
}

Status CopyBytes(Stream stream, const void* source, int64_t bytes, void* target) {
  return FromCuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream));
}

Status CopyRows(Stream stream, const char* source, int64_t source_pitch, char* target,
                int64_t target_pitch, int64_t rows, int64_t bytes) {
  if (rows > 1 && std::max(source_pitch, target_pitch) <= std::numeric_limits<int32_t>::max()) {
    return FromCuda(cudaMemcpy2DAsync(target, target_pitch, source, source_pitch, bytes, rows,
                                      cudaMemcpyDefault, stream));
  }
  // CUDA limits the pitch. Rows so far apart are few.
  for (int64_t row = 0; row < rows; ++row) {
    SEGOPS_TRY(CopyBytes(stream, source + row * source_pitch, bytes, target + row * target_pitch));
  }
  return {};
}

Status ReleaseLater(Stream stream, std::shared_ptr<void> owner) {
  const auto release = [](void* held) { delete static_cast<std::shared_ptr<void>*>(held); };
  return FromCuda(cudaLaunchHostFunc(stream, release, new std::shared_ptr<void>(std::move(owner))));
}

Status Synchronize(Stream stream) { return FromCuda(cudaStreamSynchronize(stream)); }

Status SortPairs(Stream stream, Pairs input, Pairs output, int64_t count, int element_size,
                 int bits, Workspace* workspace) {
  const auto sort = element_size == 4 ? &SortAs<uint32_t> : &SortAs<uint64_t>;
  return FromCuda(sort(stream, input, output, count, bits, workspace));
}

Status PrefixSum(Stream stream, void* values, int64_t count, int element_size,
                 Workspace* workspace) {
  if (CUB_VERSION < 200800 && count > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument("2^31 ids or more need tf_segops to be built with CUDA 12.9 or later");
  }
  const auto sum = element_size == 4 ? &SumAs<uint32_t> : &SumAs<uint64_t>;
  return FromCuda(sum(stream, values, count, workspace));
}

Status Launch(Stream stream, const void* entry, int64_t blocks, const void* argument) {
  if (blocks > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument("a GPU kernel cannot run ", blocks, " blocks");
  }
  void* arguments[] = {const_cast<void*>(argument)};
  return FromCuda(cudaLaunchKernel(entry, dim3(blocks), dim3(kBlockThreads), arguments, 0, stream));
}

}  // namespace segops::gpu
