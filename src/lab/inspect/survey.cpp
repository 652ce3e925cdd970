#include "lab/inspect/survey.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace milane::lab {
namespace {

bool is_list_of(const Json& value, Json::value_t type) {
  return value.is_array() && !value.empty() && value[0].type() == type;
}
bool is_records(const Json& value) { return is_list_of(value, Json::value_t::object); }
bool is_blank(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

std::string label_of(std::string key) {
  std::replace(key.begin(), key.end(), '_', ' ');
  return key;
}

/// The key says how a number reads best. `exact` keeps every digit, for comparison.
std::string show_value(const std::string& key, const Json& value, bool exact) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_null()) return key == "shape" ? "?" : "";
  if (value.is_boolean()) return value == true ? "yes" : "no";
  if (value.is_array()) {
    std::vector<std::string> parts;
    for (const Json& item : value) parts.push_back(show_value(key, item, exact));
    return is_list_of(value, Json::value_t::string) ? join(parts, ", ")
                                                    : "[" + join(parts, ", ") + "]";
  }
  if (key == "address" || key == "offset") return fmt::format("{:#x}", value.get<std::uint64_t>());
  if (!exact && key.ends_with("bytes")) return format_bytes(value.get<double>());
  if (!exact && (key == "flops" || key == "elements")) return format_count(value.get<double>());
  return value.dump();
}

std::string indented(const std::string& text) {
  std::string out;
  for (const std::string& line : split(text, '\n'))
    if (!line.empty()) out += "  " + line + "\n";
  return out;
}

std::string show_object(const Json& object, bool keys_are_ours = true);

/// A table with a column for each key that any record fills, or a block for each if they nest.
std::string show_records(const Json& records) {
  std::vector<std::string> keys;
  bool nested = false;
  for (const Json& record : records) {
    for (const auto& field : record.items()) {
      nested = nested || field.value().is_object() || is_records(field.value());
      if (!is_blank(field.value()) &&
          std::find(keys.begin(), keys.end(), field.key()) == keys.end())
        keys.push_back(field.key());
    }
  }
  std::string blocks;
  std::vector<std::vector<std::string>> rows(1);
  for (const std::string& key : keys) rows[0].push_back(label_of(key));
  for (Json record : records) {
    if (nested) {
      blocks += record.value("name", "") + "\n";
      record.erase("name");
      blocks += indented(show_object(record));
    } else {
      std::vector<std::string>& row = rows.emplace_back();
      for (const std::string& key : keys)
        row.push_back(record.contains(key) ? show_value(key, record[key], false) : "");
    }
  }
  return nested ? blocks : format_table(rows);
}

std::string show_object(const Json& object, bool keys_are_ours) {
  std::string out;
  for (const auto& field : object.items()) {
    const Json& value = field.value();
    if (is_blank(value)) continue;
    out += (keys_are_ours ? label_of(field.key()) : field.key()) + ":";
    if (is_records(value)) {
      out += "\n" + indented(show_records(value));
    } else if (value.is_object()) {
      out += "\n" + indented(show_object(value, false));
    } else if (is_list_of(value, Json::value_t::string)) {
      out += "\n" + indented(join(value.get<std::vector<std::string>>(), "\n"));
    } else {
      out += " " + show_value(keys_are_ours ? field.key() : "", value, false) + "\n";
    }
  }
  return out;
}

/// A record goes by its name, or else by its place in the list.
void gather_facts(const std::string& name, const std::string& key, const Json& value,
                  Facts& facts) {
  if (is_blank(value)) return;
  if (value.is_object()) {
    for (const auto& field : value.items())
      if (field.key() != "name")
        gather_facts(name.empty() ? field.key() : name + "." + field.key(), field.key(),
                     field.value(), facts);
  } else if (is_records(value)) {
    for (std::size_t i = 0; i < value.size(); ++i) {
      const std::string item =
          fmt::format("{}[{}]", name, value[i].value("name", std::to_string(i)));
      if (value[i].size() == 1) facts.emplace_back(item, "present");
      gather_facts(item, "", value[i], facts);
    }
  } else if (is_list_of(value, Json::value_t::string) && name == key) {
    for (const Json& line : value)
      facts.emplace_back(fmt::format("{}[{}]", name, line.get<std::string>()), "present");
  } else {
    facts.emplace_back(name, show_value(key, value, true));
  }
}

}  // namespace

void Survey::add(const Json& object) {
  json.update(object);
  text += show_object(object);
  gather_facts("", "", object, facts);
}

}  // namespace milane::lab
