#pragma once

// A probe is a parent and its steps. A step runs in a child, as `milane probe step NAME ARG...`,
// and answers in JSON, a line for each answer.

#include <optional>
#include <string>
#include <vector>

#include "apple/child.h"
#include "base/function_ref.h"
#include "base/json.h"
#include "milane/probe.h"

namespace milane::lab {

using Words = std::vector<std::string>;
using Answer = FunctionRef<void(const Json&)>;

/// The child's side. `words` are the step's name and arguments.
void run_step(const Words& words, FunctionRef<void(std::string_view line)> print);

// Each is beside its probe, and takes its arguments alone.
void classes_step(const Words& arguments, Answer answer);
void feature_step(const Words& arguments, Answer answer);
void sample_step(const Words& arguments, Answer answer);
void meter_step(const Words& arguments, Answer answer);

/// The parent's side.
class Step {
 public:
  Step(const Words& words, double time_limit);

  /// Nothing if the child ended or hung first. Throws what the step threw.
  std::optional<Json> answer();
  /// The same, and then lets the child tidy up and end.
  std::optional<Json> last_answer();
  /// For a step that waits for a line.
  void prompt() const { child_.write("\n"); }

  // Once an answer has failed to come:
  /// "crashes" or "hangs".
  std::string fate() const { return ending_.timed_out ? "hangs" : "crashes"; }
  /// How it ended, and its last words.
  std::string failure() const;

 private:
  apple::Child child_;
  double time_limit_;
  apple::Ending ending_;
};

ProbeHost this_host();
/// The same, but throws `ErrorKind::device` off a Mac. `what` needs one.
ProbeHost this_mac(std::string_view what);
/// The first line of a probe's text, and the start of its JSON.
std::string host_line(const ProbeHost& host);
Json host_report(const ProbeHost& host);

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Throws unless each of `chosen` is one of `names`.
void check_choice(const Words& chosen, const Words& names, std::string_view what);

}  // namespace milane::lab
