#include "cuda/execution.h"

#include <cstring>
#include <utility>

#include "cc/core/checks.h"

namespace segops::gpu {
namespace {

// Holds the jobs of some 40 tables.
constexpr int64_t kFirstStagingBytes = 32 << 10;

Status OutOfMemory(const char* kind, int64_t count, int64_t element_size) {
  return {Status::Code::kOutOfMemory,
          Concat("out of ", kind, " memory for ", count, " x ", element_size, " bytes of scratch")};
}

}  // namespace

Status ChangedBetweenRuns() {
  return {Status::Code::kFailedPrecondition, "a variable changed its shape during the op"};
}

std::optional<Status> Execution::Advance(FunctionRef<Status()> op) {
  has_pending_uploads_ = false;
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
  if (flag_ != nullptr && !flagged_) host_flag_ = static_cast<int*>(ReadBack(flag_, sizeof(int)));
  ReadBackStaged();
  if (!failure_.ok()) return std::move(failure_);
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
  return LastBlock(bytes);
}

void* Execution::LastBlock(int64_t bytes) const {
  return bytes == 0 || waiting_ || !failure_.ok() ? nullptr : journal_[next_step_ - 1].block;
}

void* Execution::Stage(const void* values, int64_t bytes) {
  if (!Begin(bytes)) return LastBlock(bytes);
  const int64_t room = CeilDiv(bytes, Memory::kAlignment) * Memory::kAlignment;
  if (stagings_.empty() || stagings_.back().used + room > stagings_.back().size) {
    // Each is larger than the last, so that many tables take few.
    const int64_t size = 2 * room + (kFirstStagingBytes << stagings_.size());
    char* device = static_cast<char*>(memory_.OnDevice(size));
    if (device == nullptr) Record(OutOfMemory("GPU", size, 1));
    char* host = static_cast<char*>(AllocateOnHost(size));
    if (!failure_.ok()) return nullptr;
    stagings_.push_back({device, host, size});
  }
  Staging& staging = stagings_.back();
  std::memset(staging.host + staging.used, 0, room);
  if (values != nullptr) std::memcpy(staging.host + staging.used, values, bytes);
  return journal_.back().block = staging.device + std::exchange(staging.used, staging.used + room);
}

void Execution::SendStaged() {
  for (Staging& staging : stagings_) {
    const int64_t from = std::exchange(staging.sent, staging.used);
    if (from == staging.used) continue;
    Record(CopyBytes(stream_, staging.host + from, staging.used - from, staging.device + from));
    has_pending_uploads_ = true;
  }
}

void* Execution::ReadBack(const void* source, int64_t bytes) {
  for (Staging& staging : stagings_) {
    const int64_t offset = static_cast<const char*>(source) - staging.device;
    if (!InRange(offset, staging.used)) continue;
    staging.wanted_from = std::min(staging.wanted_from, offset);
    staging.wanted_to = std::max(staging.wanted_to, offset + bytes);
    return staging.host + offset;
  }
  void* target = AllocateOnHost(bytes);
  if (target != nullptr) Record(CopyBytes(stream_, source, bytes, target));
  return target;
}

void Execution::ReadBackStaged() {
  SendStaged();
  for (Staging& staging : stagings_) {
    const int64_t from = std::exchange(staging.wanted_from, staging.size);
    const int64_t to = std::exchange(staging.wanted_to, 0);
    if (from < to)
      Record(CopyBytes(stream_, staging.device + from, to - from, staging.host + from));
  }
}

void Execution::Launch(const void* entry, int64_t blocks, const void* argument) {
  if (!Begin(blocks)) return;
  SendStaged();
  if (failure_.ok()) Record(gpu::Launch(stream_, entry, blocks, argument));
}

int* Execution::Flag() {
  if (flag_ == nullptr) flag_ = Zeros<int>(1);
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
  void* target = ReadBack(source, bytes);
  if (target == nullptr) return nullptr;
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
