#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "apple/objc.h"
#include "base/function_ref.h"

namespace milane::apple {

/// One of IOReport's counters: a number, or the time in each of some states.
struct Channel {
  std::string group;
  std::string subgroup;
  std::string name;
  std::string unit;
  std::int64_t value = 0;
  std::vector<std::pair<std::string, std::int64_t>> states;
};

/// A subscription to some of the system's counters. It needs no privilege.
class Subscription {
 public:
  /// `wanted` sees a channel's names. Throws `ErrorKind::device` if it wants none.
  explicit Subscription(FunctionRef<bool(const Channel&)> wanted);

  /// What each has gained since the last call, or since the start.
  std::vector<Channel> read();

 private:
  Owned sample() const;

  Owned channels_;
  Owned subscribed_;
  Owned subscription_;
  Owned previous_;
};

}  // namespace milane::apple
