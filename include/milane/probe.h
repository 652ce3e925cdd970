#pragma once

// Asking a Mac what its Neural Engine is and does. Each risky step runs in a child `milane` (see
// `set_helper_command`) with a time limit, and a crash or a hang is a result. Off a Mac these throw
// `ErrorKind::device`.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "milane/export.h"

namespace milane {

/// The kind of machine that a probe ran on. Nothing here identifies the machine.
struct ProbeHost {
  std::string os;
  std::string build;
  std::string processor;
  bool stand_ins = false;  ///< `MILANE_FRAMEWORKS` took the place of Apple's frameworks.
};

struct ClassProbeOptions {
  std::string framework = "AppleNeuralEngine";
  std::filesystem::path diff;  ///< A file with the `json()` of an earlier probe.
  double time_limit = 60;      ///< In seconds, for each child.
};

struct MILANE_API ClassProbe {
  struct Member {
    std::string kind;  ///< "class method", "method", "property" or "variable".
    std::string name;
    std::string encoding;
  };
  struct Class {
    std::string name;
    std::string superclass;
    std::vector<Member> members;
  };
  /// `before` is absent for what is new, and `after` for what is gone.
  struct Change {
    std::string name;
    std::optional<std::string> before;
    std::optional<std::string> after;
  };

  ProbeHost host;
  std::string framework;
  std::string failure;  ///< How the child ended, if it gave no answer.
  std::vector<Class> classes;
  std::vector<std::string> symbols;            ///< The exported C names.
  std::vector<std::string> layer_types;        ///< ANECompiler has a constructor for each.
  std::optional<std::vector<Change>> changes;  ///< Only with `diff`.

  std::string text() const;
  std::string json() const;
};

MILANE_API ClassProbe probe_classes(const ClassProbeOptions& options = {});

struct DeviceProbeOptions {
  double time_limit = 60;
};

struct MILANE_API DeviceProbe {
  struct Fact {
    std::string source;  ///< "_ANEDeviceInfo", or "IOKit" and a service.
    std::string name;
    std::string value;
  };

  ProbeHost host;
  /// From IOKit where it says, else from `_ANEDeviceInfo`.
  std::string architecture;
  std::optional<std::int64_t> cores;
  std::optional<std::int64_t> board;
  std::string target;  ///< What milane lowers for here, such as "m4-pro".
  std::vector<Fact> facts;
  std::vector<std::string> failures;

  std::string text() const;
  std::string json() const;
};

MILANE_API DeviceProbe probe_device(const DeviceProbeOptions& options = {});

struct FeatureProbeOptions {
  std::vector<std::string> only;  ///< The names of the features; empty for all.
  double time_limit = 20;
  std::function<void(std::string_view)> progress;
};

struct MILANE_API FeatureProbe {
  struct Feature {
    std::string name;
    std::string outcome;  ///< "works", "fails", "absent", "crashes" or "hangs".
    std::string detail;
    std::string published;  ///< What others have reported.
  };

  ProbeHost host;
  std::vector<Feature> features;

  std::string text() const;
  std::string json() const;
};

MILANE_API FeatureProbe probe_features(const FeatureProbeOptions& options = {});

struct OpProbeOptions {
  std::string device = "ane";     ///< Or one of its drivers; a `sim` device needs no Mac.
  std::string target;             ///< Whose rules and emulator to hold it to; empty for its own.
  std::vector<std::string> only;  ///< Ops, rules or names of programs; empty for all.
  double time_limit = 60;
  /// Seconds of rest after Apple's compiler fails, since a burst of failures may stall it.
  double pause = 15;
  std::function<void(std::string_view)> progress;
};

struct MILANE_API OpProbe {
  struct Trial {
    std::string name;  ///< "erf"; "dim-limit/2"; "dim-limit/2/control", which just keeps the rule.
    /// By the table: "runs", "refused", "wrong", or "unsettled" where reports differ.
    std::string expected;
    /// "runs", "compiles", "refused", "fails", "crashes", "hangs" or "skipped".
    std::string outcome;
    std::string detail;
    std::optional<double> error;  ///< Relative, against `sim`, where both ran.
    std::string disagreement;     ///< The finding; empty where all agree.
  };

  ProbeHost host;
  std::string device;
  std::string target;
  std::vector<Trial> trials;

  std::int64_t disagreements() const;
  std::string text() const;
  std::string json() const;
};

/// Compiles and runs a small program for each op and each rule.
MILANE_API OpProbe probe_ops(const OpProbeOptions& options = {});

/// What IOReport counted in one stretch of time.
struct MILANE_API PowerSample {
  struct State {
    std::string name;
    double share = 0;  ///< Of the time, from 0 to 1.
  };
  struct Counter {
    /// "energy" in joules, "traffic" in bytes, "residency" with `states`, or a "count".
    std::string kind;
    std::string name;
    double value = 0;
    std::vector<State> states;
  };

  double seconds = 0;
  std::vector<Counter> counters;

  /// One line.
  std::string text() const;
};

struct PowerProbeOptions {
  std::vector<std::string> command;  ///< To measure around. With none, watches for `seconds`.
  bool command_to_stderr = false;    ///< Leaves our stdout to the result.
  double seconds = 10;
  double interval = 1;
  double time_limit = 60;
  std::function<void(const PowerSample&)> on_sample;  ///< After each interval.
};

struct MILANE_API PowerProbe {
  ProbeHost host;
  PowerSample total;
  std::vector<PowerSample> samples;
  std::vector<std::string> remarks;
  int status = 0;  ///< The command's; 128 plus the signal if one ended it.

  std::string text() const;
  std::string json() const;
};

MILANE_API PowerProbe probe_power(const PowerProbeOptions& options = {});

struct TraceOptions {
  std::vector<std::string> command;
  std::filesystem::path output = "milane-trace.json";
  bool command_to_stderr = false;
};

struct MILANE_API TraceResult {
  /// The calls of one kind: "compile", "load", "evaluate" or "unload".
  struct Calls {
    std::string kind;
    std::int64_t count = 0;
    std::int64_t failed = 0;  ///< Those that said no, or never returned.
    double milliseconds = 0;
  };

  ProbeHost host;
  std::filesystem::path output;
  std::vector<Calls> calls;
  std::vector<std::string> remarks;
  int status = 0;  ///< The command's; 128 plus the signal if one ended it.

  std::string text() const;
  std::string json() const;
};

/// Runs a command with a library injected that records its calls to the engine, and writes them for
/// Perfetto. Throws `ErrorKind::device` if the system kept the library out.
MILANE_API TraceResult trace(const TraceOptions& options);

}  // namespace milane
