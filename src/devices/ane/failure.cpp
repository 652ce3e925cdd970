#include "devices/ane/failure.h"

#include <array>
#include <string_view>

#include "apple/e5rt.h"
#include "base/fail.h"

namespace milane::devices::ane {
namespace {

constexpr std::int64_t kAnyCode = INT64_MIN;
constexpr std::string_view kEngineDomain = "com.apple.appleneuralengine";
constexpr std::string_view kShortSurface = "status=0x1d";
constexpr std::string_view kReport = "run `milane doctor`, and send its report";

struct KnownError {
  std::string_view domain;
  std::int64_t code;
  std::string_view text;  // That the framework's own must hold.
  std::string_view cause;
  std::string_view next;
};

constexpr KnownError kRefusal{"com.apple.appleneuralengine.compiler", kAnyCode, "",
                              "an op, a shape or a spelling that this chip's compiler rejects",
                              "run `milane check` for this chip"};

// The first that fits is taken.
constexpr std::array<KnownError, 11> kKnownErrors{{
    {"com.apple.appleneuralengine.espresso", kAnyCode, "",
     "the service took the MIL for an Espresso network",
     "try another driver, such as --device ane:e5rt"},
    {kEngineDomain, 3, "", "the engine is busy or stalled, or the program runs too long",
     "close other users of the engine and try again, or split the program"},
    {kEngineDomain, 6, "", "too many programs are loaded, or memory is short",
     "release models that are not in use, or close other users of the engine"},
    {kEngineDomain, 8, kShortSurface, "a buffer is smaller than the compiled program expects",
     kReport},
    {kEngineDomain, 8, "status=0x2 ", "a state of the program is not bound",
     "let milane lower the program, which makes each state an input and an output"},
    {kEngineDomain, 8, "", "the engine's driver rejected the request", kReport},
    {kEngineDomain, 10, "",
     "macOS 27 and later verify the staged files, and refuse weights over 4 GiB",
     "try --device ane:e5rt"},
    {kEngineDomain, 13, "", "the buffers could not be mapped for the engine",
     "use fewer or smaller buffers"},
    {kEngineDomain, 15, "",
     "the service treated the request as a chain, which milane never asks for", kReport},
    {kEngineDomain, 22, "", "this is a virtual machine, which has no engine",
     "use --device sim:m4 or cpu"},
    {"", kAnyCode, "", "the framework could not stage the program, or found the request malformed",
     "check the space in the temporary folder, then run `milane doctor`"},
}};

constexpr KnownError kUnknownError{
    "", kAnyCode, "", "not known; a system update may have changed the interface", kReport};

bool mentions(const apple::Failure& failure, std::string_view text) {
  return std::string_view(failure.what()).find(text) != std::string_view::npos;
}

// e5rt has codes of its own, of which none is on record, so its failures go by their step.
const KnownError& diagnose(Step step, const apple::Failure& failure) {
  const bool is_e5rt = failure.domain() == apple::e5rt::kDomain;
  if (failure.domain() == kRefusal.domain || (is_e5rt && step == Step::compile)) return kRefusal;
  for (const KnownError& known : kKnownErrors) {
    const bool fits = is_e5rt ? step == Step::load && known.code == 6
                              : known.domain == failure.domain() && mentions(failure, known.text) &&
                                    (known.code == kAnyCode || known.code == failure.code());
    if (fits) return known;
  }
  return kUnknownError;
}

}  // namespace

EngineFailure explain(Step step, const apple::Failure& failure) {
  constexpr std::array<std::string_view, 3> kVerbs{"compile", "load", "evaluate"};
  const KnownError& known = diagnose(step, failure);
  const std::string code =
      failure.domain().empty() ? "" : fmt::format(" ({} {})", failure.domain(), failure.code());
  return {
      step, &known == &kRefusal ? ErrorKind::refused : ErrorKind::device,
      fmt::format(
          "the Neural Engine could not {} the program: {}{}\n  likely cause: {}\n  next step: {}",
          kVerbs.at(static_cast<std::size_t>(step)), failure.what(), code, known.cause,
          known.next)};
}

void perform(Step step, FunctionRef<void()> calls) {
  if (const auto failure = apple::attempt(calls)) throw explain(step, *failure);
}

bool is_short_surface(const apple::Failure& failure) { return mentions(failure, kShortSurface); }

}  // namespace milane::devices::ane
