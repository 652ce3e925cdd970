#include "devices/engine/narrow.h"

#include <algorithm>
#include <optional>
#include <random>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine/rules/rules.h"
#include "formats/write.h"
#include "mil/rewrite.h"
#include "milane/version.h"

namespace milane::devices {
namespace {

using Part = std::vector<const mil::Op*>;

// A refused trial costs 15 s of back-off. Two bisections of 4,000 ops take 24.
constexpr int kMostTrials = 32;

bool decodes_weights(const mil::Op* op) {
  return !op->results.empty() && mil::is_weight(op->result());
}

// The ops as a function of their own: what they read from outside comes in through fp16 ports.
mil::FunctionPtr isolate(const mil::Function& function, const Part& part) {
  mil::Rewriter r(function);
  std::set<const mil::Value*> read;
  for (const mil::Op* op : part) {
    mil::for_each_operand(*op, [&](const mil::Value& value) { read.insert(&value); });
  }
  mil::Block block;
  std::ranges::copy_if(function.body.ops, std::back_inserter(block.ops), decodes_weights);
  block.ops.insert(block.ops.end(), part.begin(), part.end());
  const std::set<const mil::Op*> inside(block.ops.begin(), block.ops.end());
  for (const auto& value : function.values) {
    if (!read.contains(value.get()) || value->constant || inside.contains(value->producer))
      continue;
    const Var port =
        r.b.input(value->name, DType::fp16, value->rank() > 0 ? value->shape() : Shape{1});
    const Var x = r.b.reshape(port, value->shape());
    r.map(*value, value->dtype() == DType::boolean ? r.b.binary("greater", x, 0.5)
                                                   : r.b.cast(x, value->dtype()));
  }
  r.apply(block, [](const mil::Op&, mil::Rewriter&) { return false; });
  NamedVars outputs;
  for (const mil::Op* op : part) {
    for (const mil::Value* result : op->results) {
      if (read.contains(result)) continue;
      const Var y = r.b.cast(r[*result], DType::fp16);
      outputs.emplace_back(y.name(), y);
    }
  }
  return r.b.draft().finish(outputs);
}

class Narrowing {
 public:
  Narrowing(const mil::Function& function, Driver& driver)
      : function_(function),
        driver_(driver),
        chip_(engine::find_chip(driver.chip())),
        source_(formats::emit_for_engine(function)) {
    std::ranges::remove_copy_if(function.body.ops, std::back_inserter(part_), decodes_weights);
  }

  // A program that no cache can hold, and that every chip takes.
  bool refuses_anything() {
    Builder b;
    const Var x = b.input(fmt::format("x{}", std::random_device()()), DType::fp16, {1, 32, 1, 32});
    return is_refused(
        formats::emit_for_engine(*b.build({{"y", b.unary("relu", x)}}).module().function()));
  }

  // Cuts from the end, then from the start, and then takes out single ops.
  void shrink() {
    for (const bool from_end : {true, false}) {
      for (auto cut = std::ssize(part_) / 2; cut > 0;) {
        const auto first = part_.begin() + (from_end ? 0 : cut);
        const bool kept = keep_if_refused({first, first + (std::ssize(part_) - cut)});
        if (!kept && cut == 1) break;
        cut = std::min((cut + 1) / 2, std::ssize(part_) - 1);
      }
    }
    for (auto i = std::ssize(part_) - 2; i > 0; --i) {
      Part rest = part_;
      rest.erase(rest.begin() + i);
      keep_if_refused(std::move(rest));
    }
  }

  const Part& part() const { return part_; }
  const formats::Emitted& source() const { return source_; }

 private:
  bool is_refused(const formats::Emitted& source) {
    try {
      driver_.load({source.text, source.weights});
      return false;
    } catch (const Error& error) {
      return error.kind() == ErrorKind::refused;
    }
  }

  // A part that cutting has made faulty, by our own rules, would prove nothing.
  std::optional<formats::Emitted> emit_if_sound(const Part& part) const {
    try {
      const mil::FunctionPtr piece = isolate(function_, part);
      if (std::ranges::any_of(engine::find_faults(*piece, chip_), &engine::Finding::refuses))
        return std::nullopt;
      return formats::emit_for_engine(*piece);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  bool keep_if_refused(Part part) {
    std::optional<formats::Emitted> source =
        trials_ < kMostTrials ? emit_if_sound(part) : std::nullopt;
    if (!source) return false;
    ++trials_;
    if (!is_refused(*source)) return false;
    part_ = std::move(part);
    source_ = std::move(*source);
    return true;
  }

  const mil::Function& function_;
  Driver& driver_;
  const engine::Chip& chip_;
  Part part_;                // The smallest that was refused,
  formats::Emitted source_;  // and its text.
  int trials_ = 0;
};

// What to tell the user of the saved part.
std::string save_refused_part(const formats::Emitted& source, const std::string& account) {
  try {
    const fs::path folder = cache_folder() / "ane" / ("refused-" + Hasher().add(source.text).hex());
    write_file(folder / "model.mil", source.text);
    for (const auto& [path, data] : source.weights) write_file(folder / path, data.bytes());
    write_file(folder / "report.txt", account);
    return fmt::format(
        "rewrite these ops, and please report this with {}, which holds them and their weights",
        folder.string());
  } catch (const Error& error) {
    return fmt::format("rewrite these ops; they could not be saved for a report: {}", error.what());
  }
}

}  // namespace

Error narrow_refusal(const mil::Function& function, Driver& driver, const Error& refusal,
                     ErrorKind kind) {
  const std::string_view what = refusal.what();
  const std::string_view said = what.substr(0, what.find('\n'));
  Narrowing narrowing(function, driver);
  if (narrowing.refuses_anything()) {
    return {
        ErrorKind::device,
        fmt::format("{}\n  likely cause: not this program, since the compiler refuses the simplest "
                    "one too\n  next step: run `milane doctor`",
                    said)};
  }
  narrowing.shrink();
  std::vector<std::string> kinds;
  for (const mil::Op* op : narrowing.part()) kinds.push_back(op->kind);
  const std::string account = fmt::format("milane {}, {}, {}\n{}\nops: {}\n", version(),
                                          driver.name(), driver.chip(), said, join(kinds, ", "));
  std::vector<Diagnostic> diagnostics{
      {.message = fmt::format(
           "{}; no rule of ours foresaw it, and the smallest part that is refused has {}", said,
           plural(std::ssize(kinds), "op")),
       .fix = save_refused_part(narrowing.source(), account)}};
  for (const mil::Op* op : narrowing.part()) {
    diagnostics.push_back(mil::diagnose(
        *op, "", fmt::format("this gives the {} '{}' of that part", op->kind, op->name())));
    diagnostics.back().level = Level::note;
  }
  return {kind, std::move(diagnostics)};
}

}  // namespace milane::devices
