#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "apple/e5rt.h"
#include "apple/system.h"
#include "base/fail.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "devices/ane/failure.h"
#include "devices/ane/route.h"
#include "devices/ane/staging.h"
#include "formats/read.h"
#include "formats/write.h"

namespace milane::devices::ane {
namespace {

namespace e5rt = apple::e5rt;

// The runtime's ways to describe a port are unconfirmed, so we go by the text. Ports are packed.
DriverPort packed_port(const Port& port) {
  DriverPort packed{port.name, Layout::packed(port.dtype, port.shape)};
  packed.layout.bytes = round_up(static_cast<std::int64_t>(packed.layout.bytes), 64);
  return packed;
}

class E5Program final : public LoadedProgram {
 public:
  E5Program(e5rt::Function function, const ProgramSource& source)
      : function_(std::move(function)), slot_(std::in_place), unused_(function_) {
    const mil::FunctionPtr main =
        formats::read_mil_text({"model.mil", source.text}, source.weights).module->function();
    if (!mil::state_ports(*main).empty())
      fail("a state must be lowered to an input and an output before the engine takes it");
    for (const Port& port : mil::input_ports(*main)) {
      // The compiler may drop an input that nothing reads.
      if (is_read(*main, port.name) || unused_->has_input(port.name))
        inputs_.push_back(packed_port(port));
    }
    for (const Port& port : mil::output_ports(*main)) outputs_.push_back(packed_port(port));
  }

  const std::vector<DriverPort>& inputs() const override { return inputs_; }
  const std::vector<DriverPort>& outputs() const override { return outputs_; }
  std::unique_ptr<Evaluation> bind(std::span<const Buffer> inputs,
                                   std::span<const Buffer> outputs) override;

  // Each binding needs an operation of its own. The first gets the one that proved the load.
  e5rt::Operation take_operation() {
    slot_.reset();
    return unused_ ? *std::exchange(unused_, std::nullopt) : e5rt::Operation(function_);
  }

 private:
  static bool is_read(const mil::Function& function, std::string_view input) {
    bool read = false;
    for (const mil::Op* op : function.body.ops)
      mil::for_each_operand(*op,
                            [&](const mil::Value& value) { read = read || value.name == input; });
    return read;
  }

  e5rt::Function function_;
  std::optional<Slot> slot_;
  std::optional<e5rt::Operation> unused_;
  std::vector<DriverPort> inputs_;
  std::vector<DriverPort> outputs_;
};

// Each function has a folder for each back end that it uses: main/main_ane, main/main_bnns.
void require_engine_back_end(const fs::path& bundles) {
  std::vector<std::string> found;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(bundles)) {
    if (entry.is_directory() && entry.path().parent_path().filename() == "main")
      found.push_back(entry.path().filename().string());
  }
  if (found == std::vector<std::string>{"main_ane"}) return;
  throw EngineFailure(
      Step::compile, ErrorKind::refused,
      fmt::format("e5rt did not compile the program for the engine alone; its back ends are [{}]",
                  join(found, ", ")));
}

// The outermost one: it holds another for each architecture.
std::optional<fs::path> find_bundle(const fs::path& bundles) {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(bundles)) {
    if (entry.path().extension() == ".bundle") return entry.path();
  }
  return std::nullopt;
}

fs::path bundles_for(const ProgramSource& source) {
  return store_folder() /
         ("e5rt-" + Hasher().add(digest_of(source)).add(apple::describe_system().build).hex());
}

std::unique_ptr<E5Program> open_bundle(const ProgramSource& source) {
  const fs::path bundles = bundles_for(source);
  if (!fs::exists(bundles)) return nullptr;
  const FolderLock lock(bundles);
  std::unique_ptr<E5Program> program;
  if (const std::optional<fs::path> bundle = find_bundle(bundles);
      bundle && fs::exists(bundles / "checked")) {
    apple::attempt(
        [&] { program = std::make_unique<E5Program>(e5rt::Function::open(*bundle), source); });
  }
  return program;
}

std::unique_ptr<E5Program> compile_bundle(const ProgramSource& source) {
  const fs::path bundles = bundles_for(source);
  const fs::path folder = apple::temporary_directory() / ("milane-" + bundles.filename().string());
  const Staging staging(folder, source);
  FolderLock(bundles).remove();
  const FolderLock lock(bundles);
  try {
    std::optional<e5rt::Function> function;
    perform(Step::compile,
            [&] { function = e5rt::Function::compile(folder / "model.mil", bundles); });
    require_engine_back_end(bundles);
    std::unique_ptr<E5Program> program;
    perform(Step::load,
            [&] { program = std::make_unique<E5Program>(std::move(*function), source); });
    // Last, so that a compile that was cut short is not used.
    write_scratch_file(bundles / "checked", {});
    return program;
  } catch (...) {
    lock.remove();
    throw;
  }
}

// The runtime crashes if it is handed a surface before it has executed anything.
void warm_up() {
  static std::mutex mutex;
  static bool is_warm = false;
  const std::lock_guard lock(mutex);
  if (is_warm) return;
  Builder b;
  const Program relu = b.build({{"y", b.unary("relu", b.input("x", DType::fp16, {1, 32, 1, 32}))}});
  const ProgramSource source{formats::emit_for_engine(*relu.module().function()).text};
  std::unique_ptr<E5Program> program = open_bundle(source);
  if (!program) program = compile_bundle(source);
  perform(Step::evaluate, [&] {
    std::vector<e5rt::Operation> operations;
    e5rt::Operation& operation = operations.emplace_back(program->take_operation());
    operation.bind_input("x", e5rt::allocate_buffer(program->inputs().at(0).layout.bytes));
    operation.bind_output("y", e5rt::allocate_buffer(program->outputs().at(0).layout.bytes));
    e5rt::Stream(std::move(operations)).execute();
  });
  is_warm = true;
}

class StreamEvaluation final : public Evaluation {
 public:
  explicit StreamEvaluation(std::span<const Call> calls) : slots_(calls.size()) {
    warm_up();
    perform(Step::load, [&] {
      std::vector<e5rt::Operation> operations;
      for (const Call& call : calls) operations.push_back(bound_operation(call));
      stream_.emplace(std::move(operations));
    });
  }

  void run() override {
    require_unmapped(surfaces_);
    perform(Step::evaluate, [&] { stream_->execute(); });
  }

 private:
  e5rt::Operation bound_operation(const Call& call) {
    auto& program = static_cast<E5Program&>(*call.program);
    add_surfaces(program.inputs(), call.inputs, surfaces_);
    add_surfaces(program.outputs(), call.outputs, surfaces_);
    e5rt::Operation operation = program.take_operation();
    for (std::size_t i = 0; i < call.inputs.size(); ++i)
      operation.bind_input(program.inputs()[i].name,
                           e5rt::buffer_of(*apple::Surface::of(call.inputs[i])));
    for (std::size_t i = 0; i < call.outputs.size(); ++i)
      operation.bind_output(program.outputs()[i].name,
                            e5rt::buffer_of(*apple::Surface::of(call.outputs[i])));
    return operation;
  }

  std::vector<Slot> slots_;
  std::vector<Buffer> surfaces_;
  std::optional<e5rt::Stream> stream_;
};

std::unique_ptr<Evaluation> E5Program::bind(std::span<const Buffer> inputs,
                                            std::span<const Buffer> outputs) {
  const Call call{this, {inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}};
  return std::make_unique<StreamEvaluation>(std::span(&call, 1));
}

class E5Route final : public Route {
 public:
  std::unique_ptr<LoadedProgram> load_compiled(const ProgramSource& source) override {
    return open_bundle(source);
  }
  std::unique_ptr<LoadedProgram> compile_and_load(const ProgramSource& source) override {
    return compile_bundle(source);
  }

  bool has_streams() const override { return true; }
  std::unique_ptr<Evaluation> bind_stream(std::span<const Call> calls) override {
    return std::make_unique<StreamEvaluation>(calls);
  }
};

}  // namespace

std::unique_ptr<Route> make_e5rt_route() {
  const std::vector<std::string> missing = e5rt::missing_functions();
  if (!missing.empty()) fail_device("this system's Espresso has no {}", join(missing, ", "));
  return std::make_unique<E5Route>();
}

}  // namespace milane::devices::ane
