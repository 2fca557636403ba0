#include "cc/cpu/runtime/context.h"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <mutex>
#include <thread>

#include "hwy/cache_control.h"

namespace segops {
namespace {

// A helper waits this long for the call's next ParallelFor, which is cheaper than waking it again.
constexpr std::chrono::microseconds kHelperPatience{100};
constexpr int kSpinsBeforeYield = 1000;
constexpr int64_t kMaxStripes = 16;

}  // namespace

// Shared with the helpers, since one may start after the call has returned.
class CpuContext::Crew {
 public:
  Crew() { std::fegetenv(&float_mode_); }

  void Post(int64_t num_tasks, int64_t num_workers, const FunctionRef<Status(int64_t)>& task) {
    task_ = &task;
    failed_task_ = num_tasks;
    num_stripes_ = std::min(num_workers, kMaxStripes);
    for (int64_t s = 0; s < num_stripes_; ++s) {
      stripes_[s].next.store(PartBegin(num_tasks, num_stripes_, s), std::memory_order_relaxed);
      stripes_[s].end = PartBegin(num_tasks, num_stripes_, s + 1);
    }
    unfinished_.store(num_tasks, std::memory_order_relaxed);
    unclaimed_.store(num_tasks, std::memory_order_release);
  }

  Status Finish() {
    RunTasks(0);
    for (int spins = 0; unfinished_.load(std::memory_order_acquire) != 0;) {
      if (spins < kSpinsBeforeYield) {
        ++spins;
        hwy::Pause();
      } else {
        std::this_thread::yield();
      }
    }
    return std::move(failure_);
  }

  void Help(int64_t worker) {
    // Pools flush denormals where their callers may not; the bits must not depend on the thread.
    std::fenv_t own_mode;
    std::fegetenv(&own_mode);
    std::fesetenv(&float_mode_);
    using Clock = std::chrono::steady_clock;
    auto deadline = Clock::now() + kHelperPatience;
    while (!dismissed.load(std::memory_order_relaxed) && Clock::now() < deadline) {
      if (RunTasks(worker)) deadline = Clock::now() + kHelperPatience;
      hwy::Pause();
    }
    std::fesetenv(&own_mode);
    --helpers;
  }

  std::atomic<int64_t> helpers{0};
  std::atomic<bool> dismissed{false};

 private:
  // Each worker starts on its own stripe of neighbouring tasks. That keeps its streams unbroken,
  // and two workers from both clearing the same fresh huge page.
  struct alignas(64) Stripe {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  // Needs a claim, which guarantees that some stripe has a task left.
  int64_t TakeTask(int64_t* stripe) {
    for (;; ++*stripe) {
      if (*stripe >= num_stripes_) *stripe %= num_stripes_;
      const int64_t index = stripes_[*stripe].next.fetch_add(1, std::memory_order_relaxed);
      if (index < stripes_[*stripe].end) return index;
    }
  }

  // Returns whether it ran any. A claim keeps the job alive, so its fields are read only after one.
  bool RunTasks(int64_t stripe) {
    bool ran = false;
    int64_t left = unclaimed_.load(std::memory_order_relaxed);
    while (left > 0) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
      const int64_t index = TakeTask(&stripe);
      if (Status status = (*task_)(index); !status.ok()) {
        const std::lock_guard<std::mutex> lock(failure_mutex_);
        if (index < failed_task_) {
          failed_task_ = index;
          failure_ = std::move(status);
        }
      }
      unfinished_.fetch_sub(1, std::memory_order_release);
      left = unclaimed_.load(std::memory_order_relaxed);
      ran = true;
    }
    return ran;
  }

  std::fenv_t float_mode_;
  const FunctionRef<Status(int64_t)>* task_ = nullptr;
  int64_t num_stripes_ = 0;
  Stripe stripes_[kMaxStripes];
  std::atomic<int64_t> unclaimed_{0};
  std::atomic<int64_t> unfinished_{0};
  std::mutex failure_mutex_;
  int64_t failed_task_ = 0;
  Status failure_;
};

class CpuContext::Alone final : public CpuContext {
 public:
  explicit Alone(CpuContext& host) : CpuContext(host.isa(), 1), host_(host) {}

  void* Allocate(size_t bytes) override { return host_.Allocate(bytes); }
  void Free(void* memory) override { host_.Free(memory); }

 private:
  void Schedule(std::function<void()>) override {}

  CpuContext& host_;
};

CpuContext& CpuContext::OneThread() {
  if (!alone_) alone_ = std::make_unique<Alone>(*this);
  return *alone_;
}

CpuContext::~CpuContext() {
  if (crew_) crew_->dismissed = true;
}

Status CpuContext::ParallelFor(int64_t num_tasks, FunctionRef<Status(int64_t)> task) {
  const int64_t helpers = std::min<int64_t>(num_threads_, num_tasks) - 1;
  if (helpers <= 0) {
    for (int64_t i = 0; i < num_tasks; ++i) SEGOPS_TRY(task(i));
    return {};
  }
  if (!crew_) crew_ = std::make_shared<Crew>();
  crew_->Post(num_tasks, helpers + 1, task);
  for (int64_t missing = helpers - crew_->helpers; missing > 0; --missing) {
    Schedule([crew = crew_, worker = ++crew_->helpers] { crew->Help(worker); });
  }
  return crew_->Finish();
}

}  // namespace segops
