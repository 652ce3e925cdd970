#include "apple/probing/io_report.h"

#include "apple/foundation.h"
#include "base/fail.h"
#include "base/text.h"

namespace milane::apple {
namespace {

constexpr const char* kChannelsKey = "IOReportChannels";

constinit const Method<Id()> kMutableCopy{Framework::foundation, "NSObject", "-mutableCopy"};
constinit const Method<void(Id, Id)> kSetEntry{Framework::foundation, "NSMutableDictionary",
                                               "-setObject:forKey:"};

template <typename Result, typename... Args>
Result call_io_report(const char* function, Args... args) {
  return require_function<Result(Args...)>(Framework::io_report, function)(args...);
}

// For the functions that are named Create or Copy.
template <typename... Args>
Owned made_by_io_report(const char* function, Args... args) {
  Owned made = Owned::adopt(call_io_report<Id>(function, args...));
  if (!made) fail_device("{} gave nothing", function);
  return made;
}

Channel named_channel(Id item) {
  const auto label = [&](const char* function) {
    return std::string(trim(text_of(call_io_report<Id>(function, item))));
  };
  return {label("IOReportChannelGetGroup"), label("IOReportChannelGetSubGroup"),
          label("IOReportChannelGetChannelName"), label("IOReportChannelGetUnitLabel")};
}

}  // namespace

Subscription::Subscription(FunctionRef<bool(const Channel&)> wanted) {
  open_framework(Framework::foundation);
  const Pool pool;
  const Owned all = made_by_io_report("IOReportCopyAllChannels", std::uint64_t{}, std::uint64_t{});
  // A Mac has thousands, and sampling them all would disturb what we measure.
  std::vector<Id> items = items_of(value_for(all.get(), kChannelsKey));
  std::erase_if(items, [&](Id item) { return !wanted(named_channel(item)); });
  if (items.empty()) fail_device("IOReport has no counters for the engine on this machine");
  const Owned chosen = Owned::adopt(kMutableCopy(make_array(items)));
  channels_ = Owned::adopt(kMutableCopy(all.get()));
  kSetEntry(channels_.get(), chosen.get(), make_string(kChannelsKey));

  Id subscribed = nullptr;
  subscription_ = made_by_io_report("IOReportCreateSubscription", Id{}, channels_.get(),
                                    &subscribed, std::uint64_t{}, Id{});
  subscribed_ = Owned::adopt(subscribed);
  previous_ = sample();
}

Owned Subscription::sample() const {
  return made_by_io_report("IOReportCreateSamples", subscription_.get(), channels_.get(), Id{});
}

std::vector<Channel> Subscription::read() {
  constexpr std::uint8_t kSimple = 1;
  constexpr std::uint8_t kStates = 2;
  const Pool pool;
  Owned current = sample();
  const Owned gain =
      made_by_io_report("IOReportCreateSamplesDelta", previous_.get(), current.get(), Id{});
  previous_ = std::move(current);

  std::vector<Channel> channels;
  for (Id item : items_of(value_for(gain.get(), kChannelsKey))) {
    const auto format = call_io_report<std::uint8_t>("IOReportChannelGetFormat", item);
    if (format != kSimple && format != kStates) continue;
    Channel& channel = channels.emplace_back(named_channel(item));
    if (format == kSimple) {
      channel.value = call_io_report<std::int64_t>("IOReportSimpleGetIntegerValue", item, 0);
      continue;
    }
    for (int i = 0; i < call_io_report<std::int32_t>("IOReportStateGetCount", item); ++i) {
      channel.states.emplace_back(
          trim(text_of(call_io_report<Id>("IOReportStateGetNameForIndex", item, i))),
          call_io_report<std::int64_t>("IOReportStateGetResidency", item, i));
    }
  }
  return channels;
}

}  // namespace milane::apple
