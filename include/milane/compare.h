#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "milane/diagnostic.h"
#include "milane/export.h"
#include "milane/model.h"
#include "milane/program.h"

namespace milane {

struct CompareOptions {
  std::string device = "sim:m4";
  /// The device that gives the right answer: for the ops, and for outputs if none are expected.
  std::string against = "cpu";
  /// "direct" or "coreml". Empty for "coreml" if a Core ML bundle goes to `sim`, else "direct".
  std::string route;
  std::string function;  ///< Empty for the default one.
  bool as_is = false;    ///< Hand the program to the engine without rewriting it.
  int threads = 0;

  /// With neither, the inputs are seeded.
  NamedTensors inputs;
  std::vector<std::string> input_files;  ///< As `--input` names them.
  /// Some or all of the outputs.
  NamedTensors expected;
  std::filesystem::path expected_file;  ///< An .npz, or an .npy for a model with one output.

  /// With neither, floats need a cosine of 0.999 and a relative error of at most 5%, and all other
  /// outputs must be equal. An inf or NaN that the reference lacks is always a mismatch.
  std::optional<double> min_cosine;
  std::optional<double> max_error;  ///< Absolute, in any element.

  std::filesystem::path report;  ///< Where to write the HTML page.
};

/// How a tensor differs from its reference.
struct Difference {
  /// Elements where one side is inf or NaN and the other is not the same. Any makes the errors inf.
  std::int64_t non_finite = 0;
  double max_error = 0;
  double relative_error = 0;  ///< The norm of the difference over that of the reference.
  double cosine = 1;          ///< Over the elements that are finite on both sides.
};

struct MILANE_API CompareResult {
  struct Output {
    std::string name;
    Shape shape;
    Difference difference;
    std::string mismatch;  ///< Why it fails; empty if it passes.
  };
  /// One float result of an op. Each error is relative.
  struct Op {
    std::string name;
    std::string kind;
    Location location;
    Difference difference;
    /// Against the right answer for the operands that the device had.
    double own_error = 0;
    /// Of that right answer, against the reference.
    double inherited_error = 0;
  };
  /// Where an "inf", a "nan" or "drift" begins.
  struct Origin {
    std::string kind;
    std::size_t op = 0;  ///< In `ops`.
    Diagnostic diagnostic;
  };

  std::string model;
  std::string device;
  std::string against;  ///< A device, or "expected outputs".
  std::string route;
  bool as_is = false;
  bool seeded = false;
  double engine_share = 0;  ///< Of the FLOPs; a prediction on the coreml route.

  std::vector<Output> outputs;
  std::vector<Op> ops;          ///< In program order.
  std::vector<Origin> origins;  ///< The same.
  std::string why_no_ops;       ///< If the ops could not be compared.

  bool passed() const;
  std::string text() const;
  std::string json() const;
  /// One self-contained page, with a plot of the error along the program.
  std::string html() const;
};

/// `milane compare`. A mismatch is a result; a refusal under `as_is` throws.
MILANE_API CompareResult compare(const std::filesystem::path& model,
                                 const CompareOptions& options = {});
MILANE_API CompareResult compare(const Program& program, const CompareOptions& options = {});

}  // namespace milane
