#include "tests/gpu/host_backend.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

void CUstream_st::Enqueue(std::function<void()> work) {
  const std::lock_guard lock(mutex);
  queue.push_back(std::move(work));
}

namespace segops::gpu {
namespace {

constexpr size_t kWorkspaceBytes = 40;

template <class T>
void SortAs(Pairs input, Pairs output, int64_t count, int bits) {
  const T *keys = static_cast<T*>(input.keys), *payloads = static_cast<T*>(input.payloads);
  const T mask = ~T{0} >> (8 * sizeof(T) - bits);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return (keys[a] & mask) < (keys[b] & mask); });
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(output.keys)[i] = keys[order[i]];
    static_cast<T*>(output.payloads)[i] = payloads[order[i]];
  }
}

template <class T>
void SumAs(void* values, int64_t count) {
  T* first = static_cast<T*>(values);
  std::partial_sum(first, first + count, first);
}

Status EnqueueWithWorkspace(Stream stream, Workspace* workspace, std::function<void()> work) {
  if (workspace->data == nullptr) {
    workspace->bytes = kWorkspaceBytes;
    return {};
  }
  stream->Enqueue(std::move(work));
  return SetBytes(stream, workspace->data, 0xAB, kWorkspaceBytes);
}

}  // namespace

Status SetBytes(Stream stream, void* target, int value, int64_t bytes) {
  stream->Enqueue([=] { std::memset(target, value, bytes); });
  return {};
}

Status CopyBytes(Stream stream, const void* source, int64_t bytes, void* target) {
  stream->Enqueue([=] { std::memcpy(target, source, bytes); });
  return {};
}

Status CopyRows(Stream stream, const char* source, int64_t source_pitch, char* target,
                int64_t target_pitch, int64_t rows, int64_t bytes) {
  for (; rows > 0; --rows, source += source_pitch, target += target_pitch) {
    SEGOPS_TRY(CopyBytes(stream, source, bytes, target));
  }
  return {};
}

Status Synchronize(Stream stream) {
  const std::lock_guard lock(stream->mutex);
  if (stream->queue.empty()) return {};
  stream->on_running(true);
  for (; !stream->queue.empty(); stream->queue.pop_front()) stream->queue.front()();
  stream->on_running(false);
  return {};
}

Status SortPairs(Stream stream, Pairs input, Pairs output, int64_t count, int element_size,
                 int bits, Workspace* workspace) {
  if (bits < 1 || bits > 8 * element_size) return InvalidArgument("cannot sort on ", bits, " bits");
  const auto sort = element_size == 4 ? &SortAs<uint32_t> : &SortAs<uint64_t>;
  return EnqueueWithWorkspace(stream, workspace, [=] { sort(input, output, count, bits); });
}

Status PrefixSum(Stream stream, void* values, int64_t count, int element_size,
                 Workspace* workspace) {
  const auto sum = element_size == 4 ? &SumAs<uint32_t> : &SumAs<uint64_t>;
  return EnqueueWithWorkspace(stream, workspace, [=] { sum(values, count); });
}

Status Launch(Stream stream, int64_t threads, std::function<void(int64_t)> kernel) {
  if (threads < 1) return InvalidArgument("cannot launch ", threads, " threads");
  stream->Enqueue([threads, kernel = std::move(kernel), reversed = stream->reverses_threads] {
    for (int64_t i = 0; i < threads; ++i) kernel(reversed ? threads - 1 - i : i);
  });
  return {};
}

}  // namespace segops::gpu
