// Linux's transparent huge pages. These are only requests: where refused, ordinary pages serve.
#pragma once

#include <cstdint>

namespace segops {

// Asks Linux to back a large, freshly allocated block with huge pages. Faulting it in 4 KiB at a
// time costs several times more than filling it.
void AdviseHugePages(void* memory, int64_t bytes);

// Moves a large block that is in use onto huge pages, the first time that it is named. Rows read
// at random then miss the TLB far less often. It takes about as long as copying the block.
void MoveToHugePages(void* memory, int64_t bytes);

}  // namespace segops
