#include "apple/probing/core_ml.h"

#include "apple/foundation.h"
#include "base/fail.h"
#include "base/shape.h"
#include "milane/buffer.h"

namespace milane::apple {
namespace {

constexpr Framework kCoreMl = Framework::core_ml;
constexpr std::int64_t kCpuOnly = 0;
constexpr std::int64_t kCpuAndEngine = 3;
constexpr std::int64_t kFloat16 = 0x10000 | 16;

constinit const ClassMethod<Id(Id, Id*)> kCompilePackage{kCoreMl, "MLModel",
                                                         "+compileModelAtURL:error:"};
constinit const Method<Id()> kUrlPath{Framework::foundation, "NSURL", "-path"};
constinit const ClassMethod<Id()> kNewConfiguration{kCoreMl, "MLModelConfiguration", "+new"};
constinit const Method<void(std::int64_t)> kSetUnits{kCoreMl, "MLModelConfiguration",
                                                     "-setComputeUnits:"};
constinit const ClassMethod<Id(Id, Id, Id*)> kOpenModel{
    kCoreMl, "MLModel", "+modelWithContentsOfURL:configuration:error:"};
constinit const Method<Id(Id, Id*)> kPredict{kCoreMl, "MLModel", "-predictionFromFeatures:error:"};

constexpr const char* kMultiArray = "MLMultiArray";
constinit const ClassMethod<Id()> kAllocateArray{kCoreMl, kMultiArray, "+alloc"};
constinit const Method<Id(const void*, Id, std::int64_t, Id, Id, Id*)> kArrayOver{
    kCoreMl, kMultiArray, "-initWithDataPointer:shape:dataType:strides:deallocator:error:"};
constinit const Method<void*()> kArrayData{kCoreMl, kMultiArray, "-dataPointer"};
constinit const Method<std::int64_t()> kArrayType{kCoreMl, kMultiArray, "-dataType"};
constinit const Method<Id()> kArrayShape{kCoreMl, kMultiArray, "-shape"};
constinit const Method<Id()> kArrayStrides{kCoreMl, kMultiArray, "-strides"};

constexpr const char* kProvider = "MLDictionaryFeatureProvider";
constinit const ClassMethod<Id()> kAllocateProvider{kCoreMl, kProvider, "+alloc"};
constinit const Method<Id(Id, Id*)> kProviderOf{kCoreMl, kProvider, "-initWithDictionary:error:"};
constinit const Method<Id(Id)> kFeatureNamed{kCoreMl, nullptr, "-featureValueForName:"};
constinit const Method<Id()> kFeatureArray{kCoreMl, "MLFeatureValue", "-multiArrayValue"};

// For a method that ends in `error:`, and gives nil when it fails.
template <typename Call, typename... Args>
Id object_or_throw(const Call& method, Args... args) {
  Id error = nullptr;
  Id object = method(args..., &error);
  if (object == nullptr) throw Failure::from(error);
  return object;
}

Id numbers_of(const Shape& values) {
  std::vector<Id> numbers;
  for (const std::int64_t value : values) numbers.push_back(make_number(value));
  return make_array(numbers);
}

// Core ML pads the rows of what the engine wrote.
Tensor tensor_of(Id array) {
  if (array == nullptr || kArrayType(array) != kFloat16) fail_device("Core ML gave no fp16 output");
  Layout layout{DType::fp16, property_list(kArrayShape(array)).get<Shape>(),
                property_list(kArrayStrides(array)).get<Shape>(), sizeof(Half)};
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    layout.strides.at(axis) *= sizeof(Half);
    layout.bytes += (layout.shape[axis] - 1) * layout.strides[axis];
  }
  return Buffer::wrap(kArrayData(array), layout).read();
}

}  // namespace

CoreMlModel::CoreMlModel(const fs::path& package, bool use_engine) {
  open_framework(kCoreMl);
  const Pool pool;
  // Core ML leaves what it compiles in the temporary folder, for the caller to remove.
  const fs::path compiled = folder_ / "model.mlmodelc";
  std::error_code failure;
  fs::rename(text_of(kUrlPath(object_or_throw(kCompilePackage, make_file_url(package)))), compiled,
             failure);
  if (failure) fail_device("cannot move what Core ML compiled: {}", failure.message());
  const Owned configuration = Owned::adopt(kNewConfiguration());
  kSetUnits(configuration.get(), use_engine ? kCpuAndEngine : kCpuOnly);
  model_ = Owned::retain(object_or_throw(kOpenModel, make_file_url(compiled), configuration.get()));
}

Tensor CoreMlModel::predict(const std::string& input, const Tensor& value,
                            const std::string& output) const {
  const Pool pool;
  const Owned array = Owned::adopt(object_or_throw(
      kArrayOver, kAllocateArray(), value.values<Half>().data(), numbers_of(value.shape()),
      kFloat16, numbers_of(strides_of(value.shape())), Id{}));
  const Owned features = Owned::adopt(
      object_or_throw(kProviderOf, kAllocateProvider(), make_dictionary({{input, array.get()}})));
  Id feature =
      kFeatureNamed(object_or_throw(kPredict, model_.get(), features.get()), make_string(output));
  return tensor_of(feature != nullptr ? kFeatureArray(feature) : nullptr);
}

}  // namespace milane::apple
