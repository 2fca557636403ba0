// What an optimizer does to one element of a variable and of its slots. The formulas are Keras's.
#pragma once

#include <cmath>

namespace segops {

// Numbered by their count of slots.
enum class UpdateRule { kSgd, kAdagrad, kAdam, kAmsGrad };

constexpr int kMaxSlots = 3;

constexpr int SlotCount(UpdateRule rule) { return static_cast<int>(rule); }

template <class T>
struct UpdateConstants {
  T epsilon;
  T first_rate;   // 1 - beta_1
  T second_rate;  // 1 - beta_2
};

// `step_size` is the learning rate, times the bias correction for Adam.
template <UpdateRule kRule, class T>
constexpr void ApplyUpdate(T step_size, const UpdateConstants<T>& constants, T grad, T& value,
                           T* slots) {
  if constexpr (kRule == UpdateRule::kSgd) {
    value -= step_size * grad;
  } else if constexpr (kRule == UpdateRule::kAdagrad) {
    slots[0] += grad * grad;
    value -= step_size * grad / std::sqrt(slots[0] + constants.epsilon);
  } else {
    slots[0] += (grad - slots[0]) * constants.first_rate;
    slots[1] += (grad * grad - slots[1]) * constants.second_rate;
    if constexpr (kRule == UpdateRule::kAmsGrad) {
      slots[2] = slots[2] > slots[1] ? slots[2] : slots[1];
    }
    value -= step_size * slots[0] / (std::sqrt(slots[SlotCount(kRule) - 1]) + constants.epsilon);
  }
}

}  // namespace segops
