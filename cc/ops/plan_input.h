// The inputs through which an op is told how its entries were grouped, which only saves it time.
#pragma once

#include "cc/ops/kernel.h"

namespace segops {

// `plan` is empty, or holds the outputs of the op Plan and then the rows in that order.
// `plan_weights` may hold the op's weights in that order. The other two are the same for the
// entries grouped by row. They serve the gradient, and the kernel reads only their size.
#define SEGOPS_PLAN_INPUTS                                     \
  Input("plan: num_plan * int64")                              \
      .SEGOPS_OPTIONAL_INPUT("plan_weights", "Tweights")       \
      .Input("transposed_plan: num_transposed_plan * int64")   \
      .SEGOPS_OPTIONAL_INPUT("transposed_weights", "Tweights") \
      .Attr("num_plan: int >= 0")                              \
      .Attr("num_transposed_plan: int >= 0")

// Points entries->prepared at `prepared`, if the op has a plan.
inline Status ReadPlan(Call& call, const Argument& plan, const Argument& weights,
                       const Argument& transposed, int64_t num_segments, int64_t num_rows,
                       PreparedPlan* prepared, SegmentEntries* entries) {
  if (transposed.count > 0 && call.Input(transposed).NumElements() - 1 != num_rows) {
    return InvalidArgument("the Segments were prepared for ",
                           call.Input(transposed).NumElements() - 1, " rows, but the data has ",
                           num_rows);
  }
  if (plan.count == 0) return {};
  const int64_t count = entries->segment_ids.size;
  const auto size = [&](int item) { return call.Input(plan, item).NumElements(); };
  const auto data = [&](int item) { return static_cast<int64_t*>(call.Input(plan, item).data()); };
  const bool weights_fit =
      weights.count == 0 || (entries->weights.present() &&
                             call.Input(weights).NumElements() == count * entries->weights.heads);
  if (plan.count != 3 || size(0) - 1 != num_segments || size(1) != count || size(2) != count ||
      !weights_fit) {
    return InvalidArgument("the Segments were not prepared for ", count, " entries in ",
                           num_segments, " segments");
  }
  *prepared = {data(0), data(1), data(2),
               weights.count == 0 ? nullptr : call.Input(weights).data()};
  entries->prepared = prepared;
  return {};
}

}  // namespace segops
