// One execution of an op on a stream, which never waits for the device.
//
// An op that needs a value from the device stops, and is run again from its start once the stream
// has caught up. A journal gives the second run the first one's memory and skips its launches, so
// ops are plain straight-line code. Bad input takes the same route: kernels only raise a flag, and
// in the run that follows each job checks a host copy of its input with cc/core/checks.h.
#pragma once

#include <optional>
#include <vector>

#include "cc/core/engine.h"
#include "cuda/backend.h"

namespace segops::gpu {

// Gives aligned blocks, or null. They must last as long as the Execution, and
// the host's blocks until the stream has done its work too.
class Memory {
 public:
  static constexpr int kAlignment = 16;

  virtual void* OnDevice(int64_t bytes) = 0;
  virtual void* OnHost(int64_t bytes) = 0;  // Pinned, or else copies to it block.

 protected:
  ~Memory() = default;
};

// A variable is not locked between the runs of an op, and may be assigned another shape.
Status ChangedBetweenRuns();

class Execution {
 public:
  // Unless it `reports_bad_values`, an op that has queued all its work is finished.
  Execution(Stream stream, Memory& memory, bool reports_bad_values)
      : stream_(stream), memory_(memory), reports_bad_values_(reports_bad_values) {}

  // Returns the op's outcome, or nothing if it must be called again, with the same op, when the
  // stream has done the work queued so far.
  std::optional<Status> Advance(FunctionRef<Status()> op);

  // Whether the stream may still have to read the host's blocks.
  bool has_pending_uploads() const { return has_pending_uploads_; }

  // The rest serves jobs. After a failure, Scratch gives null and nothing more is launched, so
  // only the calls that return a Status need testing.

  Stream stream() const { return stream_; }

  // Whether the op waits for the device in any case.
  bool may_wait() const { return reports_bad_values_; }

  void* Scratch(int64_t count, int64_t element_size);
  template <class T>
  T* Scratch(int64_t count) {
    return static_cast<T*>(Scratch(count, sizeof(T)));
  }

  // Small scratch with a first value. All that is asked for between two launches takes one copy,
  // and so does reading any of it back.
  template <class T>
  T* Upload(Span<const T> values) {
    return static_cast<T*>(Stage(values.data(), values.size() * sizeof(T)));
  }
  template <class T>
  T* Zeros(int64_t count) {
    return static_cast<T*>(Stage(nullptr, count * sizeof(T)));
  }

  // Where kernels write 1 on meeting a bad value. A Fetch reads the flag too, so ask again for
  // kernels that follow one: an op that does not ask has no need of a second wait.
  int* Flag();

  void Launch(const void* entry, int64_t blocks, const void* argument);
  void SetBytes(void* target, int value, int64_t bytes);
  void WithWorkspace(FunctionRef<Status(Workspace*)> primitive);

  // Points `copy` at the values in the host's memory, or stops the op until they are there. No
  // later kernel may change them.
  template <class T>
  Status Fetch(const T* values, int64_t count, const T** copy) {
    *copy = static_cast<const T*>(Request(values, count * sizeof(T)));
    flag_unread_ = false;
    return Proceed();
  }

  // An array in the device's memory, which is pointed at a copy in the host's.
  struct Input {
    Input(IndexArray* array) : data(&array->data), bytes(array->size * array->element_size) {}
    Input(const void** data, int64_t bytes) : data(data), bytes(bytes) {}

    const void** data;
    int64_t bytes;
  };

  // Fetches `inputs`, and returns check().
  Status CheckOnHost(std::initializer_list<Input> inputs, FunctionRef<Status()> check);

  // Whether a job must check its input on the host before anything else: because a flag is up, or
  // because it has no kernel to run that would notice.
  bool MustCheck(bool has_kernels) const {
    return flagged_ || (!has_kernels && reports_bad_values_);
  }

 private:
  struct Step {
    int64_t size;
    void* block;
  };
  struct HostCopy {
    const void* source;
    int64_t bytes;
    void* target;
  };

  // A block of the device's memory, and its twin in the host's. Each is used up to `used`.
  struct Staging {
    char* device;
    char* host;
    int64_t size;
    int64_t used = 0, sent = 0;
    int64_t wanted_from = size, wanted_to = 0;  // What is to come back at the next wait.
  };

  void* Stage(const void* values, int64_t bytes);
  void SendStaged();
  void* ReadBack(const void* source, int64_t bytes);
  void ReadBackStaged();
  void* LastBlock(int64_t bytes) const;
  // Whether the next step is new, and is to be taken.
  bool Begin(int64_t size);
  void Record(Status status);
  const void* Request(const void* source, int64_t bytes);
  void* AllocateOnHost(int64_t bytes);
  Status Proceed() const;

  const Stream stream_;
  Memory& memory_;
  const bool reports_bad_values_;
  std::vector<Step> journal_;
  std::vector<HostCopy> copies_;
  std::vector<Staging> stagings_;
  const int* host_flag_ = nullptr;
  bool has_pending_uploads_ = false;
  bool flagged_ = false;
  bool all_queued_ = false;
  Status failure_;

  // Of the current run.
  size_t next_step_ = 0;
  int* flag_ = nullptr;
  bool flag_unread_ = false;
  bool waiting_ = false;
};

}  // namespace segops::gpu
