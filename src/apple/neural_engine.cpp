#include "apple/neural_engine.h"

#include "base/fail.h"

namespace milane::apple {
namespace {

constexpr Framework kEngine = Framework::neural_engine;
constexpr std::uint32_t kDefaultQos = 21;

constinit const ClassMethod<Id(void*)> kSurfaceObject{kEngine, "_ANEIOSurfaceObject",
                                                      "+objectWithIOSurface:"};
constinit const ClassMethod<Id(Id, Id, Id, Id, Id, Id, Id)> kRequest{
    kEngine, "_ANERequest",
    "+requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:perfStats:"
    "procedureIndex:"};
constinit const Method<bool()> kValidate{kEngine, "_ANERequest", "-validate"};

constexpr const char* kInMemory = "_ANEInMemoryModel";
using InMemoryStep = Method<bool(std::uint32_t, Id, Id*)>;
constinit const ClassMethod<Id(Id, Id, Id)> kDescriptor{kEngine, "_ANEInMemoryModelDescriptor",
                                                        "+modelWithMILText:weights:optionsPlist:"};
constinit const ClassMethod<Id(Id)> kInMemoryModel{kEngine, kInMemory,
                                                   "+inMemoryModelWithDescriptor:"};
constinit const Method<Id()> kIdentifier{kEngine, kInMemory, "-hexStringIdentifier"};
constinit const Method<bool()> kInMemoryExists{kEngine, kInMemory, "-compiledModelExists"};
constinit const InMemoryStep kInMemoryCompile{kEngine, kInMemory, "-compileWithQoS:options:error:"};
constinit const InMemoryStep kInMemoryLoad{kEngine, kInMemory, "-loadWithQoS:options:error:"};
constinit const Method<bool(std::uint32_t, Id, Id, Id*)> kInMemoryEvaluate{
    kEngine, kInMemory, "-evaluateWithQoS:options:request:error:"};
constinit const Method<bool(std::uint32_t, Id*)> kInMemoryUnload{kEngine, kInMemory,
                                                                 "-unloadWithQoS:error:"};
constinit const Method<Id()> kInMemoryAttributes{kEngine, kInMemory, "-modelAttributes"};

constexpr const char* kClient = "_ANEClient";
using ClientStep = Method<bool(Id, Id, std::uint32_t, Id*)>;
constinit const ClassMethod<Id()> kConnection{kEngine, kClient, "+sharedConnection"};
constinit const ClassMethod<Id(Id, Id)> kModelAtUrl{kEngine, "_ANEModel", "+modelAtURL:key:"};
constinit const Method<bool(Id)> kClientExists{kEngine, kClient, "-compiledModelExistsFor:"};
constinit const ClientStep kClientCompile{kEngine, kClient, "-compileModel:options:qos:error:"};
constinit const ClientStep kClientLoad{kEngine, kClient, "-loadModel:options:qos:error:"};
constinit const ClientStep kClientUnload{kEngine, kClient, "-unloadModel:options:qos:error:"};
constinit const Method<bool(Id, Id, Id, std::uint32_t, Id*)> kClientEvaluate{
    kEngine, kClient, "-evaluateWithModel:options:request:qos:error:"};
constinit const Method<Id()> kModelAttributes{kEngine, "_ANEModel", "-modelAttributes"};

// Sends a method that ends in `error:`, in a pool of its own.
template <typename Signature, typename... Args>
void send_or_throw(const Method<Signature>& method, const Owned& receiver, Args... args) {
  const Pool pool;
  Id error = nullptr;
  if (!method(receiver.get(), args..., &error)) throw Failure::from(error);
}

Id not_nil(Id object, const Message& maker) {
  if (object == nullptr) fail_device("{} gave nil; run `milane doctor`", maker.title());
  return object;
}

// The arrays of surface objects and of their indices.
std::pair<Id, Id> request_arrays(std::span<const Request::Port> ports) {
  std::vector<Id> objects;
  std::vector<Id> indices;
  for (const Request::Port& port : ports) {
    objects.push_back(not_nil(kSurfaceObject(port.surface->reference()), kSurfaceObject));
    indices.push_back(make_number(port.symbol));
  }
  return {make_array(objects), make_array(indices)};
}

class InMemoryModel final : public EngineModel {
 public:
  InMemoryModel(std::string text, WeightFiles weights)
      : text_(std::move(text)), weights_(std::move(weights)) {
    const Pool pool;
    // The framework adds the model's type to a copy of the options, so they must not be nil.
    options_ = Owned::retain(make_dictionary({}));
    std::vector<std::pair<std::string, Id>> files;
    for (const auto& [path, data] : weights_) {
      files.emplace_back(
          "@model_path/" + path,
          make_dictionary({{"offset", make_number(0)}, {"data", make_data_view(data.bytes())}}));
    }
    Id descriptor = kDescriptor(make_data_view(as_bytes(text_)), make_dictionary(files), nullptr);
    model_ =
        Owned::retain(not_nil(kInMemoryModel(not_nil(descriptor, kDescriptor)), kInMemoryModel));
  }

  fs::path folder() const override {
    const Pool pool;
    const std::string identifier = text_of(kIdentifier(model_.get()));
    // The folder will be removed, so it must be the program's own.
    if (identifier.empty() ||
        identifier.find_first_not_of("0123456789ABCDEFabcdef_") != std::string::npos) {
      fail_device("the framework names the program '{}', which is not a digest", identifier);
    }
    return temporary_directory() / identifier;
  }

  bool is_compiled() const override {
    const Pool pool;
    return kInMemoryExists(model_.get());
  }
  void compile() override { send_or_throw(kInMemoryCompile, model_, kDefaultQos, options_.get()); }
  void load() override { send_or_throw(kInMemoryLoad, model_, kDefaultQos, options_.get()); }
  void evaluate(const Request& request) override {
    send_or_throw(kInMemoryEvaluate, model_, kDefaultQos, options_.get(), request.get());
  }
  void unload() override { send_or_throw(kInMemoryUnload, model_, kDefaultQos); }
  Json attributes() const override {
    const Pool pool;
    return property_list(kInMemoryAttributes(model_.get()));
  }

 private:
  // The descriptor points into these two.
  std::string text_;
  WeightFiles weights_;
  Owned options_;
  Owned model_;
};

class ClientModel final : public EngineModel {
 public:
  explicit ClientModel(const fs::path& folder) : folder_(folder) {
    const Pool pool;
    options_ = Owned::retain(make_dictionary({}));
    client_ = Owned::retain(not_nil(kConnection(), kConnection));
    model_ =
        Owned::retain(not_nil(kModelAtUrl(make_file_url(folder), make_string("s")), kModelAtUrl));
  }

  fs::path folder() const override { return folder_; }
  bool is_compiled() const override {
    const Pool pool;
    return kClientExists(client_.get(), model_.get());
  }
  void compile() override {
    const Pool pool;
    // Without these the service looks for an Espresso network.
    Id options = make_dictionary({{"kANEFModelType", make_string("kANEFModelMIL")},
                                  {"kANEFNetPlistFilenameKey", make_string("model.mil")}});
    send_or_throw(kClientCompile, client_, model_.get(), options, kDefaultQos);
  }
  void load() override {
    send_or_throw(kClientLoad, client_, model_.get(), options_.get(), kDefaultQos);
  }
  void evaluate(const Request& request) override {
    send_or_throw(kClientEvaluate, client_, model_.get(), options_.get(), request.get(),
                  kDefaultQos);
  }
  void unload() override {
    send_or_throw(kClientUnload, client_, model_.get(), options_.get(), kDefaultQos);
  }
  Json attributes() const override {
    const Pool pool;
    return property_list(kModelAttributes(model_.get()));
  }

 private:
  fs::path folder_;
  Owned options_;
  Owned client_;
  Owned model_;
};

}  // namespace

Request::Request(std::span<const Port> inputs, std::span<const Port> outputs) {
  const Pool pool;
  const auto [input_objects, input_indices] = request_arrays(inputs);
  const auto [output_objects, output_indices] = request_arrays(outputs);
  request_ = Owned::retain(not_nil(kRequest(input_objects, input_indices, output_objects,
                                            output_indices, nullptr, nullptr, make_number(0)),
                                   kRequest));
  // An evaluation would only say NO, with no error.
  if (!kValidate(request_.get())) {
    fail_device("the engine takes 1 to 255 inputs and as many outputs, not {} and {}",
                inputs.size(), outputs.size());
  }
}

std::unique_ptr<EngineModel> make_in_memory_model(std::string text, WeightFiles weights) {
  return std::make_unique<InMemoryModel>(std::move(text), std::move(weights));
}

std::unique_ptr<EngineModel> make_client_model(const fs::path& folder) {
  return std::make_unique<ClientModel>(folder);
}

std::vector<const Message*> in_memory_messages() {
  return {&kDescriptor,         &kInMemoryModel, &kIdentifier,       &kInMemoryExists,
          &kInMemoryCompile,    &kInMemoryLoad,  &kInMemoryEvaluate, &kInMemoryUnload,
          &kInMemoryAttributes, &kSurfaceObject, &kRequest,          &kValidate};
}

std::vector<const Message*> client_messages() {
  return {&kConnection,    &kModelAtUrl,     &kClientExists, &kClientCompile,
          &kClientLoad,    &kClientEvaluate, &kClientUnload, &kModelAttributes,
          &kSurfaceObject, &kRequest,        &kValidate};
}

}  // namespace milane::apple
