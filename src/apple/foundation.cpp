#include "apple/foundation.h"

#include <map>
#include <memory>

#include "base/fail.h"

namespace milane::apple {
namespace {

constexpr Framework kFoundation = Framework::foundation;

constinit const ClassMethod<Id(const char*)> kString{kFoundation, "NSString",
                                                     "+stringWithUTF8String:"};
constinit const ClassMethod<Id(std::int64_t)> kNumber{kFoundation, "NSNumber",
                                                      "+numberWithLongLong:"};
constinit const ClassMethod<Id(const void*, std::uint64_t, bool)> kDataView{
    kFoundation, "NSData", "+dataWithBytesNoCopy:length:freeWhenDone:"};
constinit const ClassMethod<Id(const Id*, std::uint64_t)> kArray{kFoundation, "NSArray",
                                                                 "+arrayWithObjects:count:"};
constinit const ClassMethod<Id(const Id*, const Id*, std::uint64_t)> kDictionary{
    kFoundation, "NSDictionary", "+dictionaryWithObjects:forKeys:count:"};
constinit const ClassMethod<Id(Id)> kFileUrl{kFoundation, "NSURL", "+fileURLWithPath:"};

constinit const Method<Id()> kDescription{kFoundation, "NSObject", "-description"};
constinit const Method<const char*()> kUtf8{kFoundation, "NSString", "-UTF8String"};
constinit const Method<std::int64_t()> kInteger{kFoundation, "NSNumber", "-longLongValue"};
constinit const Method<std::uint64_t()> kCount{kFoundation, "NSArray", "-count"};
constinit const Method<Id(std::uint64_t)> kItem{kFoundation, "NSArray", "-objectAtIndex:"};
constinit const Method<Id()> kKeys{kFoundation, "NSDictionary", "-allKeys"};
constinit const Method<Id(Id)> kValue{kFoundation, "NSDictionary", "-objectForKey:"};
constinit const Method<Id()> kDomain{kFoundation, "NSError", "-domain"};
constinit const Method<std::int64_t()> kCode{kFoundation, "NSError", "-code"};
constinit const Method<Id()> kErrorText{kFoundation, "NSError", "-localizedDescription"};
constinit const Method<Id()> kUserInfo{kFoundation, "NSError", "-userInfo"};

// Deeper than any of Apple's that is on record; a collection may hold itself.
constexpr int kDeepestPropertyList = 16;

Json property_list_at(Id object, int depth) {
  if (object == nullptr || depth > kDeepestPropertyList) return nullptr;
  if (is_kind_of(object, "NSNumber")) return kInteger(object);
  if (is_kind_of(object, "NSArray")) {
    Json list = Json::array();
    for (Id item : items_of(object)) list.push_back(property_list_at(item, depth + 1));
    return list;
  }
  if (!is_kind_of(object, "NSDictionary")) return text_of(object);
  std::map<std::string, Id> sorted;
  for (Id key : items_of(kKeys(object))) sorted[text_of(key)] = kValue(object, key);
  Json entries = Json::object();
  for (const auto& [key, value] : sorted) entries[key] = property_list_at(value, depth + 1);
  return entries;
}

}  // namespace

Id make_string(const std::string& text) {
  Id string = kString(text.c_str());
  if (string == nullptr) fail("'{}' is not UTF-8, which Apple's frameworks need", text);
  return string;
}

Id make_number(std::int64_t number) { return kNumber(number); }
Id make_data_view(Bytes bytes) { return kDataView(bytes.data(), bytes.size(), false); }
Id make_array(std::span<const Id> items) { return kArray(items.data(), items.size()); }
Id make_file_url(const fs::path& path) { return kFileUrl(make_string(path.string())); }

Id make_dictionary(const std::vector<std::pair<std::string, Id>>& entries) {
  std::vector<Id> keys;
  std::vector<Id> values;
  for (const auto& [key, value] : entries) {
    keys.push_back(make_string(key));
    values.push_back(value);
  }
  return kDictionary(values.data(), keys.data(), keys.size());
}

std::string text_of(Id object) {
  if (object == nullptr) return {};
  const char* text = kUtf8(is_kind_of(object, "NSString") ? object : kDescription(object));
  return text != nullptr ? text : "";
}

std::vector<Id> items_of(Id array) {
  std::vector<Id> items(is_kind_of(array, "NSArray") ? kCount(array) : 0);
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = kItem(array, i);
  return items;
}

Id value_for(Id dictionary, const std::string& key) {
  return is_kind_of(dictionary, "NSDictionary") ? kValue(dictionary, make_string(key)) : nullptr;
}

Json property_list(Id object) { return property_list_at(object, 0); }

fs::path temporary_directory() {
  const Pool pool;
  const std::string path = text_of(require_function<Id()>(kFoundation, "NSTemporaryDirectory")());
  if (path.empty()) fail_device("the system has no temporary folder for this user");
  return path;
}

Failure::Failure(std::string domain, std::int64_t code, const std::string& text)
    : Error(ErrorKind::device, text),
      domain_(std::make_shared<std::string>(std::move(domain))),
      code_(code) {}

Failure Failure::from(Id error) {
  if (!is_kind_of(error, "NSError")) return {"", 0, "the call failed and gave no error"};
  std::string text = text_of(kErrorText(error));
  Id inner = error;
  for (int depth = 0; depth < kDeepestPropertyList; ++depth) {
    inner = value_for(kUserInfo(inner), "NSUnderlyingError");
    if (!is_kind_of(inner, "NSError")) break;
    text += ": " + text_of(kErrorText(inner));
  }
  return {text_of(kDomain(error)), kCode(error), text};
}

std::optional<Failure> attempt(FunctionRef<void()> calls) {
  try {
    calls();
  } catch (const Failure& failure) {
    return failure;
  }
  return std::nullopt;
}

}  // namespace milane::apple
