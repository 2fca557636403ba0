// What each optimizer does to a row of a variable and to its slots, on every device. `grad` is the
// row's summed gradient. The formulas are Keras's.
#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include "cc/core/status.h"

namespace segops {

constexpr int kMaxSlots = 3, kMaxStepSizes = 2, kMaxConstants = 5;

// The numbers of one step. Sizes follow the learning rate, and so are computed on the device.
template <class T>
struct Step {
  T sizes[kMaxStepSizes];
  T constants[kMaxConstants];
};

// value -= size * grad. Every rule derives from this one, and restates what differs. Names are
// stored in SavedModels.
struct Sgd {
  static constexpr std::string_view kName = "sgd";
  static constexpr int kSlots = 0;  // With a number for each element.
  static constexpr bool kHasRowSlot = false;
  static constexpr int kStepSizes = 1;
  enum { kConstants };

  // With a row slot, updates it and gives a factor for the row's gradient, before Apply sees that.
  template <class T>
  static constexpr T ApplyToRow(const Step<T>&, T /*mean_square*/, T& /*slot*/) {
    return 1;
  }

  template <class T>
  static constexpr void Apply(const Step<T>& step, T grad, T& value, T* /*slots*/) {
    value -= step.sizes[0] * grad;
  }
};

// sum += grad * grad; value -= size * grad / sqrt(sum + epsilon).
struct Adagrad : Sgd {
  static constexpr std::string_view kName = "adagrad";
  static constexpr int kSlots = 1;
  enum { kEpsilon, kConstants };

  template <class T>
  static constexpr void Apply(const Step<T>& step, T grad, T& value, T* slots) {
    slots[0] += grad * grad;
    value -= step.sizes[0] * grad / std::sqrt(slots[0] + step.constants[kEpsilon]);
  }
};

// One accumulator a row: sum += mean(grad * grad); row -= size * grad / sqrt(sum + epsilon).
struct RowWiseAdagrad : Sgd {
  static constexpr std::string_view kName = "row_wise_adagrad";
  static constexpr bool kHasRowSlot = true;
  enum { kEpsilon, kConstants };

  template <class T>
  static constexpr T ApplyToRow(const Step<T>& step, T mean_square, T& sum) {
    sum += mean_square;
    return 1 / std::sqrt(sum + step.constants[kEpsilon]);
  }
};

// Slots: momentum, velocity and, for AMSGrad, the largest velocity so far. The rates are 1 - beta,
// and the step size has the bias correction in it.
template <bool kIsAmsGrad>
struct Adam : Sgd {
  static constexpr std::string_view kName = kIsAmsGrad ? "amsgrad" : "adam";
  static constexpr int kSlots = 2 + kIsAmsGrad;
  enum { kEpsilon, kFirstRate, kSecondRate, kConstants };

  template <class T>
  static constexpr void Apply(const Step<T>& step, T grad, T& value, T* slots) {
    slots[0] += (grad - slots[0]) * step.constants[kFirstRate];
    slots[1] += (grad * grad - slots[1]) * step.constants[kSecondRate];
    if constexpr (kIsAmsGrad) slots[2] = slots[2] > slots[1] ? slots[2] : slots[1];
    value -= step.sizes[0] * slots[0] / (std::sqrt(slots[kSlots - 1]) + step.constants[kEpsilon]);
  }
};

// Adam after value -= decay * value, where the decay is a second step size.
template <bool kIsAmsGrad>
struct AdamW : Adam<kIsAmsGrad> {
  static constexpr std::string_view kName = kIsAmsGrad ? "amsgrad_w" : "adam_w";
  static constexpr int kStepSizes = 2;

  template <class T>
  static constexpr void Apply(const Step<T>& step, T grad, T& value, T* slots) {
    value -= step.sizes[1] * value;
    Adam<kIsAmsGrad>::Apply(step, grad, value, slots);
  }
};

// Slots: the sum of squares, and the linear term. The step size is 1 / learning rate. The usual
// power, a square root, has a rule of its own because a loop with std::pow does not vectorise.
template <bool kAnyPower>
struct Ftrl : Sgd {
  static constexpr std::string_view kName = kAnyPower ? "ftrl_with_power" : "ftrl";
  static constexpr int kSlots = 2;
  enum { kL1, kL2, kShrinkage, kBeta, kPower, kConstants };

  template <class T>
  static constexpr void Apply(const Step<T>& step, T grad, T& value, T* slots) {
    const T* constants = step.constants;
    const T sum = slots[0] + grad * grad;
    const T before = kAnyPower ? std::pow(slots[0], constants[kPower]) : std::sqrt(slots[0]);
    const T after = kAnyPower ? std::pow(sum, constants[kPower]) : std::sqrt(sum);
    const T linear =
        slots[1] + grad + (2 * constants[kShrinkage] - (after - before) * step.sizes[0]) * value;
    const T limit = constants[kL1];
    const T excess = (linear > limit ? limit : linear < -limit ? -limit : linear) - linear;
    const T quotient = excess / ((after + constants[kBeta]) * step.sizes[0] + 2 * constants[kL2]);
    value = excess == 0 ? 0 : quotient;  // An element with no gradient yet may have 0 / 0.
    slots[0] = sum;
    slots[1] = linear;
  }
};

// A rule as a value. Slots come in the order of its formula, with a row slot last.
struct UpdateRule {
  int index;
  int slots;
  bool has_row_slot;
  int step_sizes;
  int constants;
};

template <class... Rules>
struct RuleList {
  static_assert(((Rules::kSlots <= kMaxSlots && Rules::kStepSizes <= kMaxStepSizes &&
                  int{Rules::kConstants} <= kMaxConstants) &&
                 ...));
  static constexpr int kCount = sizeof...(Rules);

  static UpdateRule At(int index) {
    const UpdateRule rules[] = {
        {index, Rules::kSlots, Rules::kHasRowSlot, Rules::kStepSizes, Rules::kConstants}...};
    return rules[index];
  }

  static Status Find(std::string_view name, UpdateRule* rule) {
    int index = 0;
    if (((Rules::kName == name || (++index, false)) || ...)) {
      *rule = At(index);
      return {};
    }
    return InvalidArgument("rule = '", name, "' is none of", Concat(" ", Rules::kName)...);
  }

  // Calls visit(rule), with a value of that rule's type.
  template <class Visitor>
  static constexpr void Visit(int index, const Visitor& visit) {
    int next = 0;
    ((next++ == index ? visit(Rules()) : void()), ...);
  }
};

using UpdateRules = RuleList<Sgd, Adagrad, RowWiseAdagrad, Adam<false>, Adam<true>, AdamW<false>,
                             AdamW<true>, Ftrl<false>, Ftrl<true>>;

}  // namespace segops
