#include "cc/cpu/runtime/huge_pages.h"

#include <sys/mman.h>

#include <fstream>
#include <mutex>
#include <set>
#include <string>

namespace segops {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSmallestBlock = 2 * kHugePage;

void Advise(void* memory, int64_t bytes, int advice) {
  const uintptr_t begin = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t first = (begin + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t last = (begin + bytes) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(first), last - first, advice);
}

// A collapse would override this setting.
bool AreTurnedOff() {
  std::string setting;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), setting);
  return setting.find("[never]") != std::string::npos;
}

bool IsNew(void* memory, int64_t bytes) {
  constexpr size_t kMostRemembered = 1 << 16;
  static auto* mutex = new std::mutex;
  static auto* seen = new std::set<std::pair<void*, int64_t>>;
  const std::lock_guard<std::mutex> lock(*mutex);
  return seen->size() < kMostRemembered && seen->insert({memory, bytes}).second;
}

}  // namespace

void AdviseHugePages(void* memory, int64_t bytes) {
  if (bytes >= kSmallestBlock) Advise(memory, bytes, MADV_HUGEPAGE);
}

void MoveToHugePages(void* memory, int64_t bytes) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE of Linux 6.1, which older headers lack.
  static const bool are_turned_off = AreTurnedOff();
  if (bytes < kSmallestBlock || are_turned_off || !IsNew(memory, bytes)) return;
  Advise(memory, bytes, MADV_HUGEPAGE);
  Advise(memory, bytes, kCollapse);
}

}  // namespace segops
