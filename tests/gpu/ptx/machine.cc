#include "tests/gpu/ptx/machine.h"

#include <sys/mman.h>

#include <map>
#include <mutex>
#include <string>

namespace ptx {
namespace {

constexpr uint64_t kTooLargeToFill = 1 << 30;

std::mutex allowed_mutex;
auto& allowed = *new std::multimap<uint64_t, uint64_t>;

}  // namespace

void Allow(const void* start, uint64_t bytes) {
  const std::lock_guard lock(allowed_mutex);
  allowed.emplace(reinterpret_cast<uint64_t>(start), bytes);
}

uint64_t Forbid(const void* start) {
  const std::lock_guard lock(allowed_mutex);
  return allowed.extract(reinterpret_cast<uint64_t>(start)).mapped();
}

void* NewBlock(uint64_t bytes) {
  void* block = bytes < kTooLargeToFill ? std::memset(std::malloc(bytes), 0x5A, bytes)
                                        : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  Allow(block, bytes);
  return block;
}

void DeleteBlock(void* block) {
  const uint64_t bytes = Forbid(block);
  bytes < kTooLargeToFill ? std::free(block) : void(munmap(block, bytes));
}

Range FindAllowed(uint64_t address, uint64_t size) {
  const std::lock_guard lock(allowed_mutex);
  for (auto block = allowed.upper_bound(address); block != allowed.begin();) {
    --block;
    if (const Range range{block->first, block->second}; range.Holds(address, size)) return range;
  }
  return {};
}

SharedMemory::SharedMemory(int bytes, int warps, bool finds_races)
    : bytes_(bytes),
      data_(bytes / sizeof(Line) + 1),
      histories_(finds_races ? bytes : 0),
      warp_barriers_(warps) {}

void SharedMemory::StartBlock() {
  std::memset(data_.data(), 0x5A, bytes_);
  PassBarrier();
  block_start_ = now_;
}

bool SharedMemory::Precedes(const Access& access, int thread) const {
  const int warp = thread / kLanes;
  return access.thread == thread || access.time < block_barrier_ ||
         (access.thread / kLanes == warp && access.time < warp_barriers_[warp]);
}

void SharedMemory::Touch(uint64_t address, int thread, bool writes) {
  if (histories_.empty()) return;
  auto& [write, reads] = histories_[address - range().start];
  if (!Precedes(write, thread) ||
      (writes && !(Precedes(reads[0], thread) && Precedes(reads[1], thread)))) {
    throw Fault("a race in shared memory");
  }
  if (writes) {
    write = {thread, now_};
    return;
  }
  if (write.time < block_start_) throw Fault("a read of shared memory that nothing wrote");
  if (reads[0].thread != thread) reads[1] = reads[0];
  reads[0] = {thread, now_};
}

char* Warp::Reach(uint64_t address, int element_bytes, int count, int lane, bool writes) {
  const uint64_t size = element_bytes * count;
  if ((address & (size - 1)) != 0) throw Fault("a misaligned access");
  if (shared->range().Holds(address, size)) {
    // A read counts at each element's first byte, where any write that overlaps it leaves a mark.
    for (uint64_t at = 0; at < size; at += writes ? 1 : element_bytes) {
      shared->Touch(address + at, number * kLanes + lane, writes);
    }
  } else if (!last_used.Holds(address, size)) {
    last_used = FindAllowed(address, size);
    if (last_used.bytes == 0) throw Fault("an access out of bounds");
  }
  return reinterpret_cast<char*>(address);
}

}  // namespace ptx
