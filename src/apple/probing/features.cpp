#include "apple/probing/features.h"

#include <array>
#include <chrono>
#include <thread>

#include "apple/neural_engine.h"
#include "base/fail.h"
#include "base/stopwatch.h"

namespace milane::apple {
namespace {

constexpr Framework kAne = Framework::neural_engine;
constexpr const char* kAneClient = "_ANEClient";
constexpr std::uint32_t kQos = 21;

template <typename Result = Id, typename... Args>
Result ask_class(const char* owner, const char* selector, Args... args) {
  return ClassMethod<Result(Args...)>{kAne, owner, selector}(args...);
}

template <typename Result = Id, typename... Args>
Result ask_object(Id object, const char* selector, Args... args) {
  return Method<Result(Args...)>{kAne, nullptr, selector}(object, args...);
}

[[noreturn]] void decline(const std::string& what) { throw Failure("", 0, what); }

template <typename... Args>
Id make_object(const char* owner, const char* selector, Args... args) {
  Id object = ask_class(owner, selector, args...);
  if (object == nullptr) decline(fmt::format("+[{} {}] gave nil", owner, selector + 1));
  return object;
}

Id array_of_one(Id item) { return make_array(std::array{item}); }

/// The program, compiled through `_ANEClient`, with surfaces for its ports. The service unloads
/// it when the process ends. It needs a `Pool`.
class Specimen {
 public:
  explicit Specimen(const std::string& program) {
    write_file(folder_ / "model.mil", program);
    make_client_model(folder_.path())->compile();
    client = make_object(kAneClient, "+sharedConnection");
    model = make_object("_ANEModel", "+modelAtURL:key:", make_file_url(folder_.path()),
                        make_string("s"));
  }

  /// For a method of the client that takes the model and options first, and an error last.
  template <typename... Args>
  void send(const char* selector, Args... args) const {
    Id error = nullptr;
    if (!ask_object<bool>(client, selector, model, options, args..., &error))
      throw Failure::from(error);
  }
  void load() const { send("-loadModel:options:qos:error:", kQos); }
  void evaluate(Id request) const {
    send("-evaluateWithModel:options:request:qos:error:", request, kQos);
  }
  Request request() const {
    return {std::array{Request::Port{&input, 0}}, std::array{Request::Port{&output, 0}}};
  }

  Surface input{Surface::kPage};
  Surface output{Surface::kPage};
  Surface statistics{Surface::kPage};
  Id options = make_dictionary({});
  Id client = nullptr;
  Id model = nullptr;

 private:
  TemporaryFolder folder_;
};

Id object_for(const Surface& surface) {
  return make_object("_ANEIOSurfaceObject", "+objectWithIOSurface:", surface.reference());
}

std::string try_chaining(const std::string& program) {
  const Specimen specimen(program);
  specimen.load();
  Id zero = make_number(0);
  const auto buffers = [&](const Surface& surface) {
    return array_of_one(make_object("_ANEBuffer", "+bufferWithIOSurfaceObject:symbolIndex:source:",
                                    object_for(surface), zero, std::int64_t{0}));
  };
  Id outputs = make_object("_ANEIOSurfaceOutputSets",
                           "+objectWithstatsSurRef:outputBuffer:", specimen.statistics.reference(),
                           buffers(specimen.output));
  Id request = make_object(
      "_ANEChainingRequest",
      "+chainingRequestWithInputs:outputSets:lbInputSymbolId:lbOutputSymbolId:procedureIndex:"
      "signalEvents:transactionHandle:fwEnqueueDelay:memoryPoolId:",
      buffers(specimen.input), array_of_one(outputs), array_of_one(zero), array_of_one(zero), zero,
      make_array({}), zero, zero, zero);
  specimen.send("-prepareChainingWithModel:options:chainingReq:qos:error:", request, kQos);
  return "the chain was prepared";
}

std::string try_shared_events(const std::string& program) {
  const Specimen specimen(program);
  specimen.load();
  const Owned event = Owned::adopt(make_object("IOSurfaceSharedEvent", "+new"));
  Id signal =
      make_object("_ANESharedSignalEvent",
                  "+signalEventWithValue:symbolIndex:eventType:sharedEvent:", std::uint64_t{1},
                  std::uint32_t{0}, std::int64_t{0}, event.get());
  const Request request = specimen.request();
  ask_object<void>(request.get(), "-setSharedEvents:",
                   make_object("_ANESharedEvents", "+sharedEventsWithSignalEvents:waitEvents:",
                               array_of_one(signal), make_array({})));
  specimen.evaluate(request.get());
  // With events, an evaluation may return before its work is done.
  for (const Stopwatch waited; waited.seconds() < 1;) {
    if (ask_object<std::uint64_t>(event.get(), "-signaledValue") >= 1)
      return "the evaluation signalled its event";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  decline("the evaluation returned, and never signalled its event");
}

std::string try_statistics(const std::string& program) {
  constexpr std::int64_t kAllStatistics = 15;
  constexpr std::int64_t kHardwareCounters = 2;
  Specimen specimen(program);
  specimen.options = make_dictionary({{"kANEFPerformanceStatsMask", make_number(kAllStatistics)}});
  specimen.load();
  Id statistics = make_object("_ANEPerformanceStatsIOSurface",
                              "+objectWithIOSurface:statType:", object_for(specimen.statistics),
                              kHardwareCounters);
  Id zero = make_number(0);
  Id request =
      make_object("_ANERequest",
                  "+requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:perfStats:"
                  "procedureIndex:",
                  array_of_one(object_for(specimen.input)), array_of_one(zero),
                  array_of_one(object_for(specimen.output)), array_of_one(zero), Id{},
                  array_of_one(statistics), zero);
  specimen.evaluate(request);
  Id found = ask_object(request, "-perfStats");
  const auto time = found != nullptr ? ask_object<std::uint64_t>(found, "-hwExecutionTime") : 0;
  if (time == 0) decline("the evaluation ran, and its statistics are empty");
  return fmt::format("hwExecutionTime is {} ns", time);
}

std::string try_real_time(const std::string& program) {
  const Specimen specimen(program);
  if (!ask_object<bool>(specimen.client, "-beginRealTimeTask"))
    decline("beginRealTimeTask returned NO");
  specimen.send("-loadRealTimeModel:options:qos:error:", kQos);
  specimen.send("-evaluateRealTimeWithModel:options:request:error:", specimen.request().get());
  specimen.send("-unloadRealTimeModel:options:qos:error:", kQos);
  ask_object<bool>(specimen.client, "-endRealTimeTask");
  return "a real-time task loaded and evaluated the program";
}

std::string try_virtual_client(const std::string& /*program*/) {
  make_object("_ANEVirtualClient", "+sharedConnection");
  return "it has a connection, as in a virtual machine";
}

constexpr std::array<EngineFeature, 5> kEngineFeatures{{
    {"chaining", "fails with code 15", try_chaining},
    {"shared-events", "aborts or hangs", try_shared_events},
    {"statistics", "mostly empty", try_statistics},
    {"real-time", "is declined", try_real_time},
    {"virtual-client", "is nil on a real Mac", try_virtual_client},
}};

}  // namespace

std::span<const EngineFeature> engine_features() { return kEngineFeatures; }

}  // namespace milane::apple
