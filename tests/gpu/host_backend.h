// cuda/backend.h on the host. As on a device, work only queues: nothing has happened until the
// stream is synchronised, so a result read too early or an argument freed too early shows.
#pragma once

#include <deque>
#include <functional>
#include <mutex>

#include "cuda/backend.h"

struct CUstream_st {
  void Enqueue(std::function<void()> work);

  // Threads run one after another. A result that changes with their order has a race.
  bool reverses_threads = false;
  // Called with true before the queued work runs, and with false after.
  std::function<void(bool)> on_running = [](bool) {};

  std::recursive_mutex mutex;
  std::deque<std::function<void()>> queue;
};
