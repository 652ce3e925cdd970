// Apple's daemon and compiler, as far as a client can tell: a cache of compiled programs by
// identifier, and the reported limits on a process.

#include "core.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <memory>

#include "base/fail.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "devices/sim/sim.h"
#include "engine/chip.h"
#include "formats/write.h"
#include "mil/rewrite.h"
#include "nn/hub/digest.h"
#include "runtime/storage.h"

using namespace milane;

struct StandinProgram {
  struct Port {
    StandinPort description;
    Layout layout;  // As the client sees it.
    Buffer inner;   // As `sim` does.
  };

  std::unique_ptr<devices::Driver> driver;
  std::unique_ptr<devices::LoadedProgram> loaded;
  std::vector<Port> ports;  // The inputs, then the outputs.
  std::unique_ptr<devices::Evaluation> evaluation;
};

namespace {

constexpr long kMostCompiles = 119;
constexpr long kMostLoaded = 128;

std::string chip_name() { return environment("MILANE_STANDIN_CHIP").value_or("m4"); }

fs::path cache_entry(std::string_view identifier) {
  return cache_folder() / "stand-in" / Hasher().add(identifier).add(chip_name()).hex();
}

devices::ProgramSource read_source(const fs::path& folder) {
  devices::ProgramSource source{read_text(folder / "model.mil")};
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder / "weights", ignored)) {
    if (file.is_symlink()) fail("macOS 27 refuses links");
    source.weights["weights/" + file.path().filename().string()] = map_file(file.path());
  }
  return source;
}

// `op.KIND=refuse` makes the compiler reject an op, and `op.KIND=wrong` makes its result too large.
devices::ProgramSource with_op_faults(const devices::ProgramSource& source) {
  if (environment("MILANE_STANDIN_FAULT").value_or("").find("op.") == std::string::npos)
    return source;
  const Program program = Program::parse(source.text, source.weights);
  const auto plant = [](const mil::Op& op, mil::Rewriter& r) {
    const std::string fault = standin_fault(("op." + op.kind).c_str());
    if (fault == "refuse") throw Error(ErrorKind::refused, op.kind);
    return fault == "wrong" && r.replace(op, r.copy_with(op, {}).at(0) * 1.25);
  };
  formats::Emitted emitted =
      formats::emit_for_engine(*mil::rewrite(*program.module().function(), plant));
  return {std::move(emitted.text), std::move(emitted.weights)};
}

const char* type_name(DType dtype) {
  if (dtype == DType::fp16) return "Float16";
  if (dtype == DType::fp32) return "Float32";
  if (dtype == DType::int32) return "Int32";
  return dtype == DType::int8 ? "Int8" : "UInt8";
}

StandinProgram::Port make_port(const devices::DriverPort& port, std::size_t row_alignment) {
  Shape shape = port.layout.shape;
  shape.insert(shape.begin(), 4 - std::min<std::size_t>(shape.size(), 4), 1);
  const Layout layout = Layout::padded_rows(port.layout.dtype, shape, row_alignment);
  StandinPort description{port.name.c_str(), type_name(layout.dtype)};
  description.bytes = layout.bytes;
  description.depth = shape.size() == 5 ? shape[2] : 1;
  for (std::size_t axis = 0; axis < 4; ++axis) {
    const std::size_t own = axis < 2 ? axis : axis + shape.size() - 4;
    description.shape[axis] = shape[own];
    if (axis < 3) description.strides[axis] = layout.strides[own];
  }
  return {description, layout, Buffer::allocate(port.layout)};
}

std::unique_ptr<StandinProgram> load_entry(const fs::path& entry, bool packed) {
  auto program = std::make_unique<StandinProgram>();
  program->driver = devices::make_sim_driver(chip_name());
  program->loaded = program->driver->load(with_op_faults(read_source(entry)));
  const std::size_t alignment = packed ? 1 : parse_integer(standin_fault("rows")).value_or(64);
  std::array<std::vector<Buffer>, 2> buffers;
  for (const bool outputs : {false, true}) {
    for (const devices::DriverPort& port :
         outputs ? program->loaded->outputs() : program->loaded->inputs()) {
      program->ports.push_back(make_port(port, alignment));
      buffers[outputs ? 1 : 0].push_back(program->ports.back().inner);
    }
  }
  program->evaluation = program->loaded->bind(buffers[0], buffers[1]);
  return program;
}

}  // namespace

const char* standin_architecture() {
  thread_local std::array<char, 16> text{};
  const engine::Chip* chip = engine::chip_named(chip_name());
  fmt::format_to_n(text.data(), text.size() - 1, "{}g",
                   chip != nullptr ? chip->architecture() : "h99");
  return text.data();
}

void standin_sha256(const void* bytes, size_t size, char* digest) {
  const std::string hex = nn::sha256({Bytes(static_cast<const std::byte*>(bytes), size)});
  *std::ranges::transform(hex, digest, [](char c) {
     return static_cast<char>(std::toupper(c));
   }).out = 0;
}

bool standin_is_compiled(const char* identifier) {
  return fs::exists(cache_entry(identifier) / "model.mil");
}

void standin_purge(const char* identifier) { fs::remove_all(cache_entry(identifier)); }

const char* standin_compile(const char* folder, const char* identifier) {
  if (standin_count("compiles", 1) > kMostCompiles) return "CompilationFailure";
  try {
    const devices::ProgramSource source = read_source(folder);
    devices::make_sim_driver(chip_name())->load(with_op_faults(source));
    const fs::path entry = cache_entry(identifier);
    fs::create_directories(entry);
    fs::remove(entry / "model.mil");
    if (!source.weights.empty()) {
      fs::copy(fs::path(folder) / "weights", entry / "weights",
               fs::copy_options::overwrite_existing | fs::copy_options::recursive);
    }
    fs::copy(fs::path(folder) / "model.mil", entry);
    return nullptr;
  } catch (const Error& error) {
    return error.kind() == ErrorKind::refused ? "CompilationFailure" : "InvalidMILProgram";
  } catch (const fs::filesystem_error&) {
    return "CompilationFailure";
  }
}

StandinProgram* standin_load(const char* identifier, bool packed) {
  if (standin_count("programs", 0) >=
      parse_integer(standin_fault("programs")).value_or(kMostLoaded))
    return nullptr;
  try {
    std::unique_ptr<StandinProgram> program = load_entry(cache_entry(identifier), packed);
    standin_count("programs", 1);
    return program.release();
  } catch (const Error&) {
    return nullptr;
  }
}

void standin_unload(StandinProgram* program) {
  standin_count("programs", -1);
  delete program;
}

size_t standin_port_count(const StandinProgram* program, bool outputs) {
  return (outputs ? program->loaded->outputs() : program->loaded->inputs()).size();
}

const StandinPort* standin_port(const StandinProgram* program, bool outputs, size_t index) {
  return &program->ports.at(index + (outputs ? program->loaded->inputs().size() : 0)).description;
}

bool standin_evaluate(StandinProgram* program, void* const* memory, const char* fault) {
  standin_count("evaluations", 1);
  if (std::string_view(fault) == "skip") return true;
  const bool is_wrong = std::string_view(fault) == "wrong";
  const std::size_t inputs = program->loaded->inputs().size();
  const auto outer = [&](std::size_t i) {
    return Buffer::wrap(memory[i], program->ports[i].layout);
  };
  try {
    for (std::size_t i = 0; i < inputs; ++i)
      runtime::copy_elements(outer(i), program->ports[i].inner);
    program->evaluation->run();
    for (std::size_t i = inputs; i < program->ports.size(); ++i)
      runtime::copy_elements(program->ports[i].inner, outer(i));
  } catch (const Error&) {
    return false;
  }
  if (is_wrong) static_cast<unsigned char*>(memory[inputs])[1] ^= 0x40;
  return true;
}
