#include "cuda/execution.h"

#include "cc/core/checks.h"

namespace segops::gpu {
namespace {

Status OutOfMemory(const char* kind, int64_t count, int64_t element_size) {
  return {Status::Code::kOutOfMemory,
          Concat("out of ", kind, " memory for ", count, " x ", element_size, " bytes of scratch")};
}

}  // namespace

Status ChangedBetweenRuns() {
  return {Status::Code::kFailedPrecondition, "a variable changed its shape during the op"};
}

std::optional<Status> Execution::Advance(FunctionRef<Status()> op) {
  flagged_ |= host_flag_ != nullptr && *host_flag_ != 0;
  if (all_queued_ && !flagged_) return Status();

  next_step_ = 0;
  flag_ = nullptr;
  flag_unread_ = waiting_ = false;
  Status status = op();
  if (!failure_.ok()) return std::move(failure_);
  if (!waiting_) {
    if (!status.ok()) return status;
    if (flagged_) return BadValue();  // The checks passed, so a variable has changed its shape.
    if (!flag_unread_ || !reports_bad_values_) return Status();
    all_queued_ = true;
  }
  if (flag_ != nullptr && !flagged_) {
    if (host_flag_ == nullptr) host_flag_ = static_cast<int*>(AllocateOnHost(sizeof(int)));
    if (host_flag_ != nullptr) Record(CopyBytes(stream_, flag_, sizeof(int), host_flag_));
    if (!failure_.ok()) return std::move(failure_);
  }
  return std::nullopt;
}

bool Execution::Begin(int64_t size) {
  if (size == 0 || waiting_ || !failure_.ok()) return false;
  if (next_step_ < journal_.size()) {
    if (journal_[next_step_++].size != size) failure_ = ChangedBetweenRuns();
    return false;
  }
  if (flagged_) {
    failure_ = BadValue();
    return false;
  }
  journal_.push_back({size, nullptr});
  ++next_step_;
  return true;
}

void Execution::Record(Status status) {
  if (failure_.ok()) failure_ = std::move(status);
}

void* Execution::Scratch(int64_t count, int64_t element_size) {
  int64_t bytes;
  if (__builtin_mul_overflow(count, element_size, &bytes)) {
    Record(OutOfMemory("GPU", count, element_size));
    return nullptr;
  }
  if (Begin(bytes)) {
    journal_.back().block = memory_.OnDevice(bytes);
    if (journal_.back().block == nullptr) Record(OutOfMemory("GPU", count, element_size));
  }
  return bytes == 0 || waiting_ || !failure_.ok() ? nullptr : journal_[next_step_ - 1].block;
}

int* Execution::Flag() {
  if (flag_ == nullptr) {
    flag_ = Scratch<int>(1);
    SetBytes(flag_, 0, sizeof(int));
  }
  flag_unread_ = true;
  return flag_;
}

void Execution::SetBytes(void* target, int value, int64_t bytes) {
  if (Begin(bytes)) Record(gpu::SetBytes(stream_, target, value, bytes));
}

void Execution::WithWorkspace(FunctionRef<Status(Workspace*)> primitive) {
  Workspace workspace;
  if (failure_.ok()) Record(primitive(&workspace));
  workspace.bytes = std::max<size_t>(workspace.bytes, 1);  // Null would ask for the size again.
  workspace.data = Scratch(workspace.bytes, 1);
  if (Begin(workspace.bytes)) Record(primitive(&workspace));
}

void* Execution::AllocateOnHost(int64_t bytes) {
  void* block = memory_.OnHost(bytes);
  if (block == nullptr) Record(OutOfMemory("pinned", bytes, 1));
  return block;
}

const void* Execution::Request(const void* source, int64_t bytes) {
  if (bytes == 0 || !failure_.ok()) return nullptr;
  for (const HostCopy& copy : copies_) {
    if (copy.source == source && copy.bytes == bytes) return copy.target;
  }
  void* target = AllocateOnHost(bytes);
  if (target == nullptr) return nullptr;
  Record(CopyBytes(stream_, source, bytes, target));
  copies_.push_back({source, bytes, target});
  waiting_ = true;
  return target;
}

Status Execution::Proceed() const {
  if (!waiting_ && failure_.ok()) return {};
  return {Status::Code::kFailedPrecondition, "stopped"};  // Advance knows why, and drops this.
}

Status Execution::CheckOnHost(std::initializer_list<Input> inputs, FunctionRef<Status()> check) {
  for (const Input& input : inputs) *input.data = Request(*input.data, input.bytes);
  SEGOPS_TRY(Proceed());
  return check();
}

}  // namespace segops::gpu
