#pragma once

// Where each op of a lowered function runs, and in which segment.

#include <cstdint>
#include <string>
#include <vector>

#include "engine/chip.h"
#include "mil/ir.h"

namespace milane::engine {

enum class Home : std::uint8_t {
  engine,
  cpu,
  host,    ///< A cast or a reshape that the copy into a port does on its way.
  weight,  ///< Reads only weights: each segment that needs the result has its own copy of the op.
};

struct Schedule {
  struct Entry {
    const mil::Op* op = nullptr;
    Home home = Home::engine;
    std::string reason;  ///< Why it is on the CPU.
    int stage = 0;       ///< Odd on the engine and even on the CPU; some may stay empty.
  };
  struct Group {
    bool on_engine = false;
    std::vector<std::size_t> entries;
  };

  /// For the ops of the function's body, in order.
  std::vector<Entry> entries;
  /// The segments, in an order in which they can run.
  std::vector<Group> groups;
  /// By value id: the index of the entry that makes it, or `kNoEntry`.
  std::vector<std::size_t> makers;
  /// By value id: the value itself, or the one that the host makes it from.
  std::vector<const mil::Value*> roots;
  /// By value id: whether it is an input of the function.
  std::vector<bool> inputs;

  static constexpr std::size_t kNoEntry = SIZE_MAX;
  /// Whether `value` is a result of an op with this home.
  bool is_from(const mil::Value& value, Home home) const {
    return makers[value.id] != kNoEntry && entries[makers[value.id]].home == home;
  }
  /// Whether it is made outside any nested block, and so can pass between segments.
  bool is_shared(const mil::Value& value) const {
    return inputs[value.id] || makers[value.id] != kNoEntry;
  }
  bool is_fixed(const mil::Value& value) const {
    return value.constant || is_from(value, Home::weight);
  }
};

/// Each output of `function` is the result of an op that is no decoder.
Schedule make_schedule(const mil::Function& function, const Chip& chip);

}  // namespace milane::engine
