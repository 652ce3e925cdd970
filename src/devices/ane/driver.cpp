#include "devices/ane/driver.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <span>

#include "apple/library.h"
#include "apple/system.h"
#include "devices/ane/compiler.h"
#include "devices/ane/failure.h"
#include "devices/ane/route.h"

namespace milane::devices::ane {
namespace {

// Loads are reported to fail at about 128 programs.
constexpr int kMostLoaded = 100;
// A stream's programs must all be loaded at once, so the limit never falls below this.
constexpr int kLongestStream = 8;

class KeptProgram;
using KeptPrograms = std::span<KeptProgram* const>;

// Which programs of the process are loaded.
struct Residence {
  // Never destroyed, since a model may be a static object.
  static Residence& get() {
    static auto* const residence = new Residence;
    return *residence;
  }

  // Runs `load`, which takes up to `slots` more. `own` are the programs that it is for.
  void with_room(int slots, KeptPrograms own, FunctionRef<void()> load);
  void unload_down_to(int slots, KeptPrograms own);

  std::mutex loading;  // Held through a load, which may take minutes; no evaluation waits for it.
  int limit = kMostLoaded;

  std::mutex mutex;                  // For the list, and for any program that is not pinned.
  std::list<KeptProgram*> programs;  // Least recently used first.
};

// A route's program, with what it takes to load it again.
class KeptProgram final : public LoadedProgram {
 public:
  KeptProgram(Route& route, std::string_view name, ProgramSource source)
      : route_(route), name_(name), source_(std::move(source)) {
    const std::lock_guard lock(Residence::get().mutex);
    place_ = Residence::get().programs.insert(Residence::get().programs.end(), this);
  }
  ~KeptProgram() override {
    const std::lock_guard lock(Residence::get().mutex);
    Residence::get().programs.erase(place_);
    loaded_.reset();
  }

  const std::vector<DriverPort>& inputs() const override { return inputs_; }
  const std::vector<DriverPort>& outputs() const override { return outputs_; }
  std::unique_ptr<Evaluation> bind(std::span<const Buffer> inputs,
                                   std::span<const Buffer> outputs) override;

  // The caller has pinned it.
  LoadedProgram& loaded(KeptPrograms own) {
    if (loaded_) return *loaded_;
    Residence::get().with_room(1, own,
                               [&] { loaded_ = load_within_budget(route_, name_, source_); });
    if (outputs_.empty()) {
      inputs_ = loaded_->inputs();
      outputs_ = loaded_->outputs();
    }
    return *loaded_;
  }

  // The rest is used under `Residence::mutex`.
  void pin() {
    ++pins_;
    Residence::get().programs.splice(Residence::get().programs.end(), Residence::get().programs,
                                     place_);
  }
  void unpin() { --pins_; }
  void unbind() {
    for (std::unique_ptr<Evaluation>* binding : bindings) binding->reset();
  }
  void unload_if_idle() {
    if (pins_ > 0) return;
    unbind();
    loaded_.reset();
  }
  std::vector<std::unique_ptr<Evaluation>*> bindings;  // The route's, which end before `loaded_`.

 private:
  Route& route_;
  std::string_view name_;
  ProgramSource source_;
  std::unique_ptr<LoadedProgram> loaded_;
  std::vector<DriverPort> inputs_;
  std::vector<DriverPort> outputs_;
  std::list<KeptProgram*>::iterator place_;
  int pins_ = 0;
};

void Residence::unload_down_to(int slots, KeptPrograms own) {
  const std::lock_guard lock(mutex);
  for (auto next = programs.begin(); next != programs.end() && Slot::taken() > slots; ++next)
    (*next)->unload_if_idle();
  // Where each binding takes a slot, one program can fill them all. Only the caller runs these.
  for (KeptProgram* program : own) {
    if (Slot::taken() > slots) program->unbind();
  }
}

void Residence::with_room(int slots, KeptPrograms own, FunctionRef<void()> load) {
  const std::lock_guard lock(loading);
  unload_down_to(limit - slots, own);
  const int before = Slot::taken();
  try {
    return load();
  } catch (const EngineFailure& failure) {
    if (failure.step() != Step::load) throw;
    unload_down_to(0, own);
    if (Slot::taken() >= before) throw;
  }
  load();
  // So this system has less room than most: one source finds only 15 places.
  if (before >= kLongestStream) limit = before;
}

// Keeps programs from being unloaded while it lives.
class Pin {
 public:
  explicit Pin(KeptPrograms programs) : programs_(programs) {
    const std::lock_guard lock(Residence::get().mutex);
    for (KeptProgram* program : programs_) program->pin();
  }
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin() {
    const std::lock_guard lock(Residence::get().mutex);
    for (KeptProgram* program : programs_) program->unpin();
  }

 private:
  KeptPrograms programs_;
};

class KeptEvaluation final : public Evaluation {
 public:
  // Binds at once, so that a fault shows here and the first run allocates nothing.
  static std::unique_ptr<Evaluation> make(Route& route, std::span<const Call> calls) {
    auto evaluation = std::make_unique<KeptEvaluation>(route, calls);
    const Pin pin(evaluation->programs_);
    evaluation->bind();
    return evaluation;
  }

  KeptEvaluation(Route& route, std::span<const Call> calls)
      : route_(route), calls_(calls.begin(), calls.end()) {
    for (const Call& call : calls) programs_.push_back(static_cast<KeptProgram*>(call.program));
    const std::lock_guard lock(Residence::get().mutex);
    for (KeptProgram* program : programs_) program->bindings.push_back(&bound_);
  }
  ~KeptEvaluation() override {
    const std::lock_guard lock(Residence::get().mutex);
    for (KeptProgram* program : programs_) std::erase(program->bindings, &bound_);
    bound_.reset();
  }

  void run() override {
    apple::refuse_forked_process();
    const Pin pin(programs_);
    if (!bound_) bind();
    bound_->run();
    copies_.assign(bound_->copies().begin(), bound_->copies().end());
  }

  std::span<const std::size_t> copies() const override { return copies_; }

 private:
  void bind() {
    for (std::size_t i = 0; i < calls_.size(); ++i)
      calls_[i].program = &programs_[i]->loaded(programs_);
    const auto bind_all = [&] { bound_ = route_.bind_stream(calls_); };
    if (!route_.has_streams()) return bind_all();
    Residence::get().with_room(static_cast<int>(calls_.size()), programs_, bind_all);
  }

  Route& route_;
  std::vector<Call> calls_;
  std::vector<KeptProgram*> programs_;
  std::unique_ptr<Evaluation> bound_;  // Null while one of the programs is unloaded.
  std::vector<std::size_t> copies_;
};

std::unique_ptr<Evaluation> KeptProgram::bind(std::span<const Buffer> inputs,
                                              std::span<const Buffer> outputs) {
  const Call call{this, {inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}};
  return KeptEvaluation::make(route_, std::span(&call, 1));
}

class AneDriver final : public Driver {
 public:
  explicit AneDriver(std::string_view route)
      : route_name_(route),
        route_(make_route(route)),
        chip_(apple::chip_for(apple::describe_system().processor,
                              apple::describe_engine().architecture)) {}

  std::string name() const override { return "ane:" + route_name_; }
  std::string chip() const override { return chip_; }

  std::unique_ptr<LoadedProgram> load(const ProgramSource& source) override {
    auto program = std::make_unique<KeptProgram>(*route_, route_name_, source);
    KeptProgram* const own[] = {program.get()};
    const Pin pin(own);
    program->loaded(own);
    return program;
  }

  std::unique_ptr<Evaluation> bind_stream(std::span<const Call> calls) override {
    if (!route_->has_streams() || std::ssize(calls) > kLongestStream) return nullptr;
    return KeptEvaluation::make(*route_, calls);
  }

  Buffer allocate(const Layout& layout) override {
    return {std::make_shared<apple::Surface>(layout.bytes), layout};
  }
  bool accepts(const Buffer& buffer) const override {
    return apple::Surface::of(buffer) != nullptr;
  }

 private:
  std::string route_name_;
  std::unique_ptr<Route> route_;
  std::string chip_;
};

}  // namespace

std::shared_ptr<Driver> make_driver(std::string_view route) {
  return std::make_shared<AneDriver>(route);
}

}  // namespace milane::devices::ane
