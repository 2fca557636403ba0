// What runtime.cc offers beyond CUDA's runtime, for which it stands in.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>

// As on a card, work only queues. Nothing has happened until the stream is synchronised, so a
// result read too early or an argument freed too early shows.
struct CUstream_st {
  CUstream_st();

  void Enqueue(std::function<void()> work);
  void Drain();

  // Every other stream runs blocks and warps in reverse.
  const bool in_reverse;
  // Called with true before the queued work runs, and with false after.
  std::function<void(bool)> on_running = [](bool) {};

  bool has_download = false;  // In the queue.

  std::recursive_mutex mutex;
  std::deque<std::function<void()>> queue;
};

namespace ptx {

// tests/gpu/counts.py reads these, in this order. A wait is a call of cudaStreamSynchronize, or a
// Drain that completes a download.
struct Counts {
  std::atomic<int64_t> launches, memsets, uploads, downloads, device_copies, waits, instructions;
};

extern "C" [[gnu::visibility("default")]] Counts segops_ptx_counts;

}  // namespace ptx
