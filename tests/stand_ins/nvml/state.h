// A libnvidia-ml.so.1 that answers for the GPUs of machine.h. This is what its parts share.
#pragma once

#include <algorithm>
#include <atomic>
#include <sstream>
#include <utility>

#include "activity.h"
#include "gpu/api/nvml_api.h"
#include "machine.h"

namespace nvml = inspan::gpus::nvml;
using namespace inspan::stand_in;
using nvml::Status;

// A definition that strays from the agent's declaration does not compile.
#define INSPAN_DECLARE(symbol, ...) extern "C" Status symbol(__VA_ARGS__);
INSPAN_NVML_FUNCTIONS(INSPAN_DECLARE)
extern "C" nvml::ErrorString nvmlErrorString;

namespace inspan::stand_in {

inline std::atomic<int> users = 0;
inline Machine machine;  // changes only while there is no user

inline nvml::Device handle_of(Card& card) {
  return reinterpret_cast<nvml::Device>(&card);
}

// Makes the checks that every query about a device begins with, and then calls `answer` with its card and state.
template <class Output, class Answer>
Status ask(nvml::Device device, const Output* output, const Answer& answer) {
  if (users == 0) return Status::uninitialized;
  auto card = std::ranges::find(machine.cards, device, handle_of);
  if (card == machine.cards.end()) card = std::ranges::find(machine.instances, device, handle_of);
  if (std::to_address(card) == std::to_address(machine.instances.end()) || output == nullptr)
    return Status::invalid_argument;
  const State state = state_for_call(*card);
  if (state.says("reset-required")) return Status::reset_required;
  return state.condition == Condition::lost ? Status::gpu_is_lost : answer(*card, state);
}

inline bool is_divided(const Card& card) {
  return !machine.instances.empty() && card.index == machine.instances.front().index;
}

inline std::vector<Activity::Process> processes_on(const Card& card, std::string_view kind) {
  const Activity* activity = kind == "compute" ? Activity::of(card, false) : nullptr;
  std::vector<Activity::Process> all = activity != nullptr ? activity->processes() : std::vector<Activity::Process>();
  std::istringstream lines(state_text(card, ".processes"));
  Activity::Process process;
  for (std::string own; lines >> process.pid >> process.bytes >> own;) {
    if (own == kind) all.push_back(process);
  }
  return all;
}

inline unsigned utilization_of(const Card& card, const State& state) {
  unsigned percent = state.utilization_percent;
  for (const Activity::Process& process : processes_on(card, "compute")) percent += process.busy_percent;
  return std::min(percent, 100U);
}

template <class Item>
Status give_list(Item* output, unsigned* count, const std::vector<Item>& items) {
  const bool fits = std::exchange(*count, items.size()) >= items.size();
  if (fits) std::ranges::copy(items, output);
  return fits ? Status::success : Status::insufficient_size;
}

template <class T>
Status give(T* output, const T& value) {
  *output = value;
  return Status::success;
}

inline Status give_text(char* output, unsigned size, const std::string& text) {
  if (text.size() >= size) return Status::insufficient_size;
  std::copy_n(text.c_str(), text.size() + 1, output);
  return Status::success;
}

}  // namespace inspan::stand_in
