#include <algorithm>
#include <cctype>
#include <map>
#include <optional>

#include "apple/probing/catalog.h"
#include "base/fail.h"
#include "base/text.h"
#include "lab/probe/steps.h"

namespace milane {
namespace lab {
namespace {

void write_catalog(Json& json, const std::vector<ClassProbe::Class>& classes,
                   const Words& symbols) {
  Json list = Json::array();
  for (const ClassProbe::Class& type : classes) {
    Json members = Json::array();
    for (const ClassProbe::Member& member : type.members)
      members.push_back(
          {{"kind", member.kind}, {"name", member.name}, {"encoding", member.encoding}});
    list.push_back(
        {{"name", type.name}, {"superclass", type.superclass}, {"members", std::move(members)}});
  }
  json["classes"] = std::move(list);
  json["symbols"] = symbols;
}

void read_catalog(const Json& json, ClassProbe& probe) {
  for (const Json& type : json.at("classes")) {
    probe.classes.push_back({type.at("name"), type.at("superclass")});
    for (const Json& member : type.at("members")) {
      probe.classes.back().members.push_back(
          {member.at("kind"), member.at("name"), member.at("encoding")});
    }
  }
  probe.symbols = json.at("symbols").get<Words>();
  constexpr std::string_view kPrefix = "ANEC";
  constexpr std::string_view kSuffix = "LayerDescInitialize";
  for (const std::string& symbol : probe.symbols) {
    if (!symbol.starts_with(kPrefix) || !symbol.ends_with(kSuffix)) continue;
    const std::size_t length = symbol.size() - kPrefix.size() - kSuffix.size();
    if (length > 0) probe.layer_types.push_back(symbol.substr(kPrefix.size(), length));
  }
}

ClassProbe read_dump(const fs::path& path, const std::string& framework) {
  const Json json = read_json(path);
  check_format_version(json, 1, path.string());
  ClassProbe saved;
  try {
    saved.framework = json.at("framework");
    saved.failure = json.at("failure");
    read_catalog(json, saved);
  } catch (const Json::exception&) {
    fail("{} is not what `milane probe classes --json` prints", path.string());
  }
  if (saved.framework != framework)
    fail("{} is a dump of {}, not of {}; see --framework", path.string(), saved.framework,
         framework);
  if (!saved.failure.empty()) fail("{} is of a probe that failed", path.string());
  return saved;
}

std::string member_label(const ClassProbe::Member& member) {
  if (member.kind == "class method") return "+" + member.name;
  return member.kind == "method" ? "-" + member.name : member.kind + " " + member.name;
}

std::vector<ClassProbe::Change> changes_between(const ClassProbe& before, const ClassProbe& after) {
  std::map<std::string, ClassProbe::Change> all;
  const auto enter = [&](const ClassProbe& probe, auto side) {
    for (const std::string& symbol : probe.symbols) all["symbol " + symbol].*side = "";
    for (const ClassProbe::Class& type : probe.classes) {
      all[type.name].*side = type.superclass;
      for (const ClassProbe::Member& member : type.members)
        all[type.name + " " + member_label(member)].*side = member.encoding;
    }
  };
  enter(before, &ClassProbe::Change::before);
  enter(after, &ClassProbe::Change::after);
  std::vector<ClassProbe::Change> changes;
  for (const auto& [name, change] : all) {
    if (change.before != change.after) changes.push_back({name, change.before, change.after});
  }
  return changes;
}

std::string change_line(const ClassProbe::Change& change) {
  if (change.before && change.after)
    return fmt::format("~ {}  {} -> {}\n", change.name, *change.before, *change.after);
  const std::string& value = change.after ? *change.after : *change.before;
  return fmt::format("{} {}{}{}\n", change.after ? '+' : '-', change.name,
                     value.empty() ? "" : "  ", value);
}

void check_framework_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || !std::ranges::all_of(name, is_plain))
    fail("'{}' is not the name of a framework, such as ANECompiler", name);
}

}  // namespace

void classes_step(const Words& arguments, Answer answer) {
  check_framework_name(arguments[0]);
  const apple::Catalog catalog = apple::catalog_of(arguments[0]);
  Json json;
  write_catalog(json, catalog.classes, catalog.symbols);
  answer(json);
}

}  // namespace lab

ClassProbe probe_classes(const ClassProbeOptions& options) {
  ClassProbe probe{lab::this_mac("probe classes"), options.framework};
  lab::check_framework_name(options.framework);
  std::optional<ClassProbe> saved;
  if (!options.diff.empty()) saved = lab::read_dump(options.diff, options.framework);

  lab::Step step({"classes", options.framework}, options.time_limit);
  const std::optional<Json> answer = step.last_answer();
  if (!answer) {
    probe.failure = step.failure();
    return probe;
  }
  lab::read_catalog(*answer, probe);
  if (saved) probe.changes = lab::changes_between(*saved, probe);
  return probe;
}

std::string ClassProbe::text() const {
  std::string text = lab::host_line(host);
  if (!failure.empty()) return text + printable(fmt::format("{}: {}\n", framework, failure));
  text += fmt::format("{}: {} {}, {}\n", framework, classes.size(),
                      classes.size() == 1 ? "class" : "classes",
                      plural(std::ssize(symbols), "exported symbol"));
  if (changes) {
    text += plural(std::ssize(*changes), "change") + "\n";
    for (const Change& change : *changes) text += lab::change_line(change);
    return printable(text);
  }
  for (const Class& type : classes) {
    text +=
        fmt::format("\n{}{}{}\n", type.name, type.superclass.empty() ? "" : " : ", type.superclass);
    for (const Member& member : type.members)
      text += fmt::format("  {}  {}\n", lab::member_label(member), member.encoding);
  }
  if (!layer_types.empty())
    text += fmt::format("\n{}\n  {}\n", plural(std::ssize(layer_types), "layer type"),
                        join(layer_types, "\n  "));
  return printable(text);
}

std::string ClassProbe::json() const {
  Json report = lab::host_report(host);
  report.update({{"framework", framework}, {"failure", failure}, {"layer_types", layer_types}});
  lab::write_catalog(report, classes, symbols);
  if (!changes) return dump(report);
  report["changes"] = Json::array();
  for (const Change& change : *changes) {
    report["changes"].push_back({{"name", change.name},
                                 {"before", lab::or_null(change.before)},
                                 {"after", lab::or_null(change.after)}});
  }
  return dump(report);
}

}  // namespace milane
