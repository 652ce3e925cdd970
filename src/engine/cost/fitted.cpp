#include <algorithm>
#include <string>

#include "engine/cost/cost.h"

namespace milane::engine {
namespace {

struct Fit {
  std::string_view chip;
  int timings = 0;
  CostParameters parameters;
};

/// An A chip borrows the fit of its base M chip, and M6 that of M5.
const Fit& fit_for(const Chip& chip) {
  static const std::vector<Fit> fits = {
#include "engine/cost/fitted.inc"
  };
  const std::string variant = chip.wide_memory ? chip.name.substr(2) : "";
  const std::string name = "m" + std::to_string(std::min(chip.generation, 5)) + variant;
  return *std::ranges::find(fits, name, &Fit::chip);
}

}  // namespace

CostParameters fitted_parameters(const Chip& chip) { return fit_for(chip).parameters; }

int fitted_timings(const Chip& chip) {
  const Fit& fit = fit_for(chip);
  return fit.chip == chip.name ? fit.timings : 0;
}

}  // namespace milane::engine
