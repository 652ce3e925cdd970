// The in-memory and client routes. They differ only in how they make an `EngineModel`.

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <thread>

#include "apple/neural_engine.h"
#include "devices/ane/attributes.h"
#include "devices/ane/failure.h"
#include "devices/ane/route.h"
#include "devices/ane/staging.h"

namespace milane::devices::ane {
namespace {

class ObjcProgram final : public LoadedProgram {
 public:
  ObjcProgram(std::unique_ptr<apple::EngineModel> model, const ProgramSource& source)
      : model_(std::move(model)), staging_(model_->folder(), source) {}

  // Releasing a model does not unload it.
  ~ObjcProgram() override {
    if (!slot_) return;
    staging_.lock();
    try {
      model_->unload();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody to tell.
    }
  }

  apple::EngineModel& model() const { return *model_; }

  std::optional<apple::Failure> try_load() {
    if (auto failure = apple::attempt([&] { model_->load(); })) return failure;
    slot_.emplace();
    staging_.unlock();
    const Json attributes = model_->attributes();
    inputs_ = reported_inputs(attributes);
    outputs_ = reported_outputs(attributes);
    return std::nullopt;
  }

  const std::vector<DriverPort>& inputs() const override { return inputs_.ports; }
  const std::vector<DriverPort>& outputs() const override { return outputs_.ports; }
  std::unique_ptr<Evaluation> bind(std::span<const Buffer> inputs,
                                   std::span<const Buffer> outputs) override;

  // `surfaces` are the inputs, then the outputs.
  apple::Request make_request(std::span<const Buffer> surfaces) const {
    std::vector<apple::Request::Port> ports;
    for (const ReportedPorts* side : {&inputs_, &outputs_}) {
      for (const std::int64_t symbol : side->symbols)
        ports.push_back({apple::Surface::of(surfaces[ports.size()]), symbol});
    }
    const std::span<const apple::Request::Port> all = ports;
    return {all.first(inputs_.ports.size()), all.last(outputs_.ports.size())};
  }

 private:
  std::unique_ptr<apple::EngineModel> model_;
  Staging staging_;
  std::optional<Slot> slot_;
  ReportedPorts inputs_;
  ReportedPorts outputs_;
};

class RequestEvaluation final : public Evaluation {
 public:
  RequestEvaluation(const ObjcProgram& program, std::vector<Buffer> surfaces)
      : program_(program), bound_(std::move(surfaces)), request_(program.make_request(bound_)) {}

  void run() override {
    require_unmapped(bound_);
    std::optional<apple::Failure> failure = try_run();
    if (failure && is_short_surface(*failure) && equalized_.empty()) {
      equalize();
      failure = try_run();
      if (failure) restore();
    }
    if (failure) throw explain(Step::evaluate, *failure);
  }

  std::span<const std::size_t> copies() const override { return copies_; }

 private:
  std::optional<apple::Failure> try_run() {
    const std::size_t inputs = program_.inputs().size();
    for (std::size_t i = 0; i < std::min(inputs, equalized_.size()); ++i)
      carry(bound_[i], equalized_[i]);
    if (auto failure = apple::attempt([&] { program_.model().evaluate(request_); })) return failure;
    for (std::size_t i = inputs; i < equalized_.size(); ++i) carry(equalized_[i], bound_[i]);
    return std::nullopt;
  }

  static void carry(const Buffer& from, const Buffer& to) {
    if (from.storage() != to.storage()) runtime::copy_elements(from, to);
  }

  // One source reports 0x1d unless all surfaces have one size. If so, the smaller ones go through
  // surfaces of the largest size from now on.
  void equalize() {
    std::size_t largest = 0;
    for (const Buffer& buffer : bound_) largest = std::max(largest, buffer.storage()->size());
    std::vector<Buffer> surfaces = bound_;
    std::vector<std::size_t> copies;
    for (Buffer& buffer : surfaces) {
      if (buffer.storage()->size() == largest) continue;
      buffer = Buffer(std::make_shared<apple::Surface>(largest), buffer.layout());
      copies.push_back(buffer.layout().bytes);
    }
    request_ = program_.make_request(surfaces);
    equalized_ = std::move(surfaces);
    copies_ = std::move(copies);
  }

  void restore() {
    request_ = program_.make_request(bound_);
    equalized_.clear();
    copies_.clear();
  }

  const ObjcProgram& program_;
  std::vector<Buffer> bound_;
  std::vector<Buffer> equalized_;  // What the request has in place of `bound_`, if anything.
  std::vector<std::size_t> copies_;
  apple::Request request_;
};

std::unique_ptr<Evaluation> ObjcProgram::bind(std::span<const Buffer> inputs,
                                              std::span<const Buffer> outputs) {
  std::vector<Buffer> surfaces;
  add_surfaces(inputs_.ports, inputs, surfaces);
  add_surfaces(outputs_.ports, outputs, surfaces);
  return std::make_unique<RequestEvaluation>(*this, std::move(surfaces));
}

class ObjcRoute final : public Route {
 public:
  using MakeModel = std::unique_ptr<apple::EngineModel> (*)(const ProgramSource&);

  ObjcRoute(const std::vector<const apple::Message*>& messages, MakeModel make_model)
      : make_model_(make_model) {
    for (const apple::Message* message : messages) message->check();
  }

  std::unique_ptr<LoadedProgram> load_compiled(const ProgramSource& source) override {
    std::unique_ptr<apple::EngineModel> model = make_model_(source);
    if (!model->is_compiled()) return nullptr;
    auto program = std::make_unique<ObjcProgram>(std::move(model), source);
    if (program->try_load()) return nullptr;
    return program;
  }

  std::unique_ptr<LoadedProgram> compile_and_load(const ProgramSource& source) override {
    auto program = std::make_unique<ObjcProgram>(make_model_(source), source);
    perform(Step::compile, [&] { program->model().compile(); });
    if (program->try_load()) {
      // The service may still be freeing a program that was just unloaded.
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      if (const auto failure = program->try_load()) throw explain(Step::load, *failure);
    }
    return program;
  }

 private:
  MakeModel make_model_;
};

}  // namespace

std::unique_ptr<Route> make_in_memory_route() {
  return std::make_unique<ObjcRoute>(apple::in_memory_messages(), [](const ProgramSource& source) {
    return apple::make_in_memory_model(source.text, source.weights);
  });
}

// The service knows a program by its path, so the path is named for the content.
std::unique_ptr<Route> make_client_route() {
  return std::make_unique<ObjcRoute>(apple::client_messages(), [](const ProgramSource& source) {
    return apple::make_client_model(apple::temporary_directory() / ("milane-" + digest_of(source)));
  });
}

}  // namespace milane::devices::ane
