#pragma once

#include <cstdint>
#include <memory>

#include "cc/cpu/runtime/context.h"
#include "cc/cpu/runtime/huge_pages.h"

namespace segops {

// Uninitialised scratch memory from the context's allocator.
template <class T>
class Buffer {
 public:
  // Room for count * width elements.
  Status Allocate(CpuContext& context, int64_t count, int64_t width = 1) {
    int64_t bytes;
    const bool fits = !__builtin_mul_overflow(count, width, &size_) &&
                      !__builtin_mul_overflow(size_, int64_t{sizeof(T)}, &bytes);
    void* memory = fits ? context.Allocate(std::max<int64_t>(bytes, 1)) : nullptr;
    if (memory == nullptr) {
      return {Status::Code::kOutOfMemory,
              Concat("cannot allocate scratch memory for ", count, " x ", width, " elements")};
    }
    memory_ = {static_cast<T*>(memory), Deleter{&context}};
    AdviseHugePages(memory, bytes);
    return {};
  }

  void Truncate(int64_t size) { size_ = size; }

  bool allocated() const { return memory_ != nullptr; }
  T* data() const { return memory_.get(); }
  int64_t size() const { return size_; }
  T& operator[](int64_t i) const { return data()[i]; }

 private:
  struct Deleter {
    CpuContext* context;
    void operator()(T* memory) const { context->Free(memory); }
  };

  std::unique_ptr<T, Deleter> memory_;
  int64_t size_ = 0;
};

}  // namespace segops
