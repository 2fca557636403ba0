#include "cc/core/key_hash.h"
#include "cuda/arrays.h"
#include "cuda/engine.h"
#include "cuda/lanes.h"

namespace segops::gpu {
namespace {

struct HashEachKey {
  using Job = KeyHashing;
  static constexpr int kRegisters = 32;

  static int64_t Warps(const Job& job) { return CeilDiv(job.keys.size, kWarpLanes); }

  static SEGOPS_DEVICE void Run(const Job& job, int64_t i) {
    if (i >= job.keys.size) return;
    const int64_t key = Integers::Of(job.keys)[i];
    job.rows[i] = job.padding_id == key ? -1 : RowOfKey(key, job.num_rows);
  }
};

}  // namespace

Status GpuEngine::HashKeys(Span<const KeyHashing> arrays) {
  LaunchJobs<HashEachKey>(execution_, arrays);
  return {};
}

}  // namespace segops::gpu
