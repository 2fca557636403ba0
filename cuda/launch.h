// The two shapes of a kernel: a functor of a thread's number, and warps that serve a list of jobs.
#pragma once

#include <vector>

#include "cuda/execution.h"

#define SEGOPS_DEVICE __device__ __forceinline__
#define SEGOPS_UNROLL _Pragma("unroll")
#define SEGOPS_NO_UNROLL _Pragma("unroll 1")

namespace segops::gpu {

// The last i in [from, end) for which holds(i), given that those come first. `from` is not tested.
// Takes time in the logarithm of the distance, and stays in range whatever `holds` says.
template <class Predicate>
SEGOPS_DEVICE int64_t LastWhere(int64_t from, int64_t end, const Predicate& holds) {
  int64_t step = 1;
  for (; step < end - from && holds(from + step); step *= 2) from += step;
  while ((step /= 2) > 0) {
    if (step < end - from && holds(from + step)) from += step;
  }
  return from;
}

// The compiler cannot tell for an address that was itself loaded, and would test it at each use.
template <class T>
SEGOPS_DEVICE T* InGlobalMemory(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

template <class Functor>
struct Threads {
  int64_t count;
  Functor functor;
};

template <class Functor>
__global__ void __launch_bounds__(kBlockThreads) RunThreads(const Threads<Functor> threads) {
  const int64_t thread = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (thread < threads.count) threads.functor(thread);
}

template <class Functor>
void LaunchThreads(Execution& execution, int64_t count, const Functor& functor) {
  const Threads<Functor> threads{count, functor};
  execution.Launch(reinterpret_cast<const void*>(&RunThreads<Functor>),
                   CeilDiv(count, kBlockThreads), &threads);
}

// Jobs in the device's memory, and the blocks of a launch that serve each.
struct JobGrid {
  const char* jobs;
  const uint32_t* first_blocks;
  int job_bytes;
  int count;
  int64_t blocks;
};

// Leaves room for 20 warps on a multiprocessor.
constexpr int kUsualRegisters = 96;

// Calls Kernel::Run(job, the thread's number within that job), with whole warps. A block may have
// more warps than its job asked for. Kernel::kRegisters bounds those of a thread.
template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads, (1 << 16) / kBlockThreads / Kernel::kRegisters)
    RunJobs(const JobGrid grid) {
  const char* own = grid.jobs;
  uint32_t first_block = 0;
  if (grid.count > 1) {
    int job = 0;
    for (uint32_t step = 1u << 31 >> __clz(grid.count - 1); step > 0; step /= 2) {
      if (job + step < grid.count && grid.first_blocks[job + step] <= blockIdx.x) job += step;
    }
    own += int64_t{job} * grid.job_bytes;
    first_block = grid.first_blocks[job];
  }
  Kernel::Run(*InGlobalMemory(reinterpret_cast<const typename Kernel::Job*>(own)),
              int64_t{blockIdx.x - first_block} * kBlockThreads + threadIdx.x);
}

// Any number of jobs for one launch, or for several. Grids that are made before the first launch
// go to the device in the same copy as the jobs.
template <class Job>
class JobList {
 public:
  JobList(Execution& execution, Span<const Job> jobs)
      : execution_(execution), jobs_(jobs), on_device_(execution.Upload(jobs)) {}

  // Kernel::Warps(job) says how many a job needs.
  template <class Kernel>
  JobGrid GridFor() const {
    std::vector<uint32_t> first_blocks;
    int64_t blocks = 0;
    for (const Job& job : jobs_) {
      first_blocks.push_back(blocks);
      blocks += CeilDiv(Kernel::Warps(job), kBlockWarps);
    }
    return {reinterpret_cast<const char*>(on_device_), execution_.Upload<uint32_t>(first_blocks),
            sizeof(Job), static_cast<int>(jobs_.size()), blocks};
  }

  // Kernel::Job is Job, or its first base.
  template <class Kernel>
  void Launch(const JobGrid& grid) const {
    execution_.Launch(reinterpret_cast<const void*>(&RunJobs<Kernel>), grid.blocks, &grid);
  }

 private:
  Execution& execution_;
  const Span<const Job> jobs_;
  const Job* on_device_;
};

template <class Kernel>
void LaunchJobs(Execution& execution, Span<const typename Kernel::Job> jobs) {
  const JobList<typename Kernel::Job> list(execution, jobs);
  list.template Launch<Kernel>(list.template GridFor<Kernel>());
}

}  // namespace segops::gpu
