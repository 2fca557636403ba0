// CUDA's runtime, for a card that interprets the PTX in the file PTX_FILE.
//
//   PTX_TRACE=1       prints each launch, memset and copy
//   PTX_LAUNCHED=F    appends the name of each kernel to file F when it is first launched
//   PTX_CARD="C D"    claims compute capability C and a driver for CUDA D, such as "61 12040"
#include "tests/gpu/ptx/runtime.h"

#include <cuda_runtime_api.h>
#include <cxxabi.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <memory>
#include <sstream>
#include <utility>

#include "tests/gpu/ptx/kernel.h"

ptx::Counts ptx::segops_ptx_counts;

struct CUevent_st {
  std::chrono::steady_clock::time_point time;
};

namespace {

ptx::Counts& counts = ptx::segops_ptx_counts;

const ptx::Source& TheSource() {
  static const auto* source =
      new ptx::Source((std::ostringstream() << std::ifstream(PTX_FILE).rdbuf()).str());
  return *source;
}

// By the address of each one's stub in the host's code.
std::map<const void*, std::string>& KernelNames() {
  static auto* names = new std::map<const void*, std::string>;
  return *names;
}

std::string Readable(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(name.c_str(), 0, 0, 0),
                                                    free);
  return text ? text.get() : name;
}

template <class Work>
auto OrAbort(const std::string& kernel, const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const ptx::Fault& fault) {
    std::fprintf(stderr, "%s\nin %s\n", fault.what(), Readable(kernel).c_str());
    std::abort();
  }
}

const ptx::Kernel& Decoded(const std::string& name) {
  static std::mutex mutex;
  static auto* kernels = new std::map<std::string, ptx::Kernel>;
  const std::lock_guard lock(mutex);
  const auto [found, is_new] =
      OrAbort(name, [&] { return kernels->try_emplace(name, TheSource(), name); });
  if (const char* file = std::getenv("PTX_LAUNCHED"); file != nullptr && is_new) {
    std::ofstream(file, std::ios::app) << name + "\n";
  }
  return found->second;
}

void Trace(const char* kind, int64_t size, const std::string& kernel = "") {
  static const bool traces = std::getenv("PTX_TRACE") != nullptr;
  if (traces) std::fprintf(stderr, "%-8s %10ld %.150s\n", kind, size, Readable(kernel).c_str());
}

struct Card {
  Card() {
    if (const char* claim = std::getenv("PTX_CARD"))
      std::istringstream(claim) >> capability >> driver;
  }

  int capability = 90, driver = CUDART_VERSION;
};

bool OnDevice(const void* data) {
  return ptx::FindAllowed(reinterpret_cast<uint64_t>(data), 1).bytes > 0;
}

void CountCopy(void* target, const void* source, size_t bytes, cudaStream_t stream) {
  const bool uploads = !OnDevice(source), downloads = !OnDevice(target);
  ++(uploads ? counts.uploads : downloads ? counts.downloads : counts.device_copies);
  stream->has_download |= downloads && !uploads;
  Trace(uploads ? "upload" : downloads ? "download" : "copy", bytes);
}

thread_local struct {
  dim3 grid, block;
  size_t shared_bytes;
  cudaStream_t stream;
} pushed;

std::atomic<int> streams_made;

}  // namespace

CUstream_st::CUstream_st() : in_reverse(streams_made++ % 2) {}

void CUstream_st::Enqueue(std::function<void()> work) {
  const std::lock_guard lock(mutex);
  queue.push_back(std::move(work));
}

void CUstream_st::Drain() {
  const std::lock_guard lock(mutex);
  if (std::exchange(has_download, false)) ++counts.waits, Trace("wait", 0);
  if (queue.empty()) return;
  on_running(true);
  for (; !queue.empty(); queue.pop_front()) queue.front()();
  on_running(false);
}

extern "C" {

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  const bool is_flat = grid.y * grid.z * block.y * block.z == 1;
  if (!is_flat || grid.x - 1 >= INT32_MAX || block.x - 1 >= 1024 || shared_bytes > 0) {
    return cudaErrorInvalidConfiguration;
  }
  const std::string& name = KernelNames().at(stub);
  const ptx::Kernel& kernel = Decoded(name);
  std::vector<char> parameters(kernel.parameter_bytes + 1);
  for (const ptx::Range& range : kernel.parameters) {
    std::memcpy(&parameters[range.start], *arguments++, range.bytes);
  }
  ++counts.launches;
  stream->Enqueue([=, &name, &kernel] {
    const int64_t instructions = OrAbort(
        name, [&] { return ptx::Run(kernel, {grid.x, block.x, stream->in_reverse}, parameters); });
    counts.instructions += instructions;
    Trace("launch", instructions, name);
  });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  if (bytes > 0 && ptx::FindAllowed(reinterpret_cast<uint64_t>(target), bytes).bytes == 0) {
    return cudaErrorInvalidValue;
  }
  ++counts.memsets;
  Trace("memset", bytes);
  stream->Enqueue([=] { std::memset(target, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* target, size_t target_pitch, const void* source,
                              size_t source_pitch, size_t bytes, size_t rows, cudaMemcpyKind,
                              cudaStream_t stream) {
  if (bytes > std::min(target_pitch, source_pitch)) return cudaErrorInvalidPitchValue;
  const std::lock_guard lock(stream->mutex);
  CountCopy(target, source, rows * bytes, stream);
  stream->Enqueue([=] {
    for (size_t row = 0; row < rows; ++row) {
      std::memcpy(static_cast<char*>(target) + row * target_pitch,
                  static_cast<const char*>(source) + row * source_pitch, bytes);
    }
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(target, bytes, source, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  stream->Enqueue([=] { function(data); });
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::lock_guard lock(stream->mutex);
  stream->has_download = true;  // So that it counts.
  stream->Drain();
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return *stream = new CUstream_st, cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return delete stream, cudaSuccess; }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = new CUevent_st, cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  stream->Enqueue([event] { event->time = std::chrono::steady_clock::now(); });
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** block, size_t bytes) {
  if ((*block = ptx::NewBlock(bytes)) == nullptr) return cudaErrorMemoryAllocation;
  return cudaSuccess;
}
cudaError_t cudaMallocManaged(void** block, size_t bytes, unsigned) {
  return cudaMalloc(block, bytes);
}
cudaError_t cudaFree(void* block) { return ptx::DeleteBlock(block), cudaSuccess; }
cudaError_t cudaMallocHost(void** block, size_t bytes) {
  return *block = malloc(bytes), cudaSuccess;
}
cudaError_t cudaFreeHost(void* block) { return free(block), cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const std::map<cudaDeviceAttr, int> known = {
      {cudaDevAttrMultiProcessorCount, 2},
      {cudaDevAttrMaxGridDimX, INT32_MAX},
      {cudaDevAttrComputeCapabilityMajor, Card().capability / 10},
      {cudaDevAttrComputeCapabilityMinor, Card().capability % 10}};
  return *value = known.at(attribute), cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  std::strcpy((*properties = {}).name, "No GPU: interpreted PTX");
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return Card().driver / 1000 < CUDART_VERSION / 1000 ? cudaErrorInsufficientDriver : cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  attributes->ptxVersion = attributes->binaryVersion = TheSource().architecture;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int,
                                                                   size_t, unsigned) {
  return *blocks = 1, cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return *version = Card().driver, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t) { return "an error"; }
const char* cudaGetErrorString(cudaError_t) { return "the PTX runner refused a call"; }

// The rest is what nvcc's host code calls.

void __cudaRegisterFunction(void**, const char* stub, char*, const char* name) {
  KernelNames()[stub] = name;
}
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar() {}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  return pushed = {grid, block, shared, stream}, 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  std::tie(*grid, *block, *shared, *static_cast<cudaStream_t*>(stream)) =
      std::tie(pushed.grid, pushed.block, pushed.shared_bytes, pushed.stream);
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  return *kernel = stub, cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

}  // extern "C"
