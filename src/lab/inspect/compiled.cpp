// The surveys of what Apple's compiler makes.

#include <map>
#include <tuple>

#include "base/fail.h"
#include "base/numbers.h"
#include "base/text.h"
#include "formats/compiled/bundle_cache.h"
#include "formats/compiled/e5.h"
#include "formats/compiled/program.h"
#include "formats/compiled/registers.h"
#include "lab/inspect/survey.h"

namespace milane::lab {
namespace {

template <typename Items, typename Convert>
Json json_list(const Items& items, Convert convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json json_region(const formats::Region& region) {
  return {{"name", region.name},
          {"address", region.address},
          {"bytes", region.bytes},
          {"offset", region.offset != 0 ? Json(region.offset) : Json()}};
}

Json json_compiled_port(const formats::CompiledPort& port) {
  Json json{{"name", port.name},          {"direction", port.direction}, {"dtype", port.dtype},
            {"axes", port.axes},          {"shape", port.shape},         {"strides", port.strides},
            {"procedure", port.procedure}};
  if (port.address != 0) json["address"] = port.address;
  return json;
}

std::string chip_name(int generation) {
  constexpr int kFirstMac = 13;
  constexpr int kLastKnownMac = 17;
  if (generation == 0) return "unknown";
  if (generation < kFirstMac || generation > kLastKnownMac) return fmt::format("H{}", generation);
  return fmt::format("H{} (M{})", generation, generation - kFirstMac + 1);
}

void add_tables(const std::vector<formats::ActivationTable>& tables, Survey& survey) {
  Json& list = survey.json["activation_tables"] = Json::array();
  for (const formats::ActivationTable& table : tables) {
    const std::string name = fmt::format("activation table {}", list.size());
    Json json{{"offset", table.offset}};
    survey.text += fmt::format("{}, at {:#x}:\n", name, table.offset);
    for (const auto& [key, first, count] :
         {std::tuple("bounds", 0, 2), std::tuple("beyond", 2, 2), std::tuple("knots", 4, 33),
          std::tuple("tails", 37, 4)}) {
      std::vector<std::string> values;
      for (int i = first; i < first + count; ++i) {
        json[key].push_back(to_float({table.words[i]}));
        values.push_back(fmt::format("{:.5g}", to_float({table.words[i]})));
      }
      survey.text += fmt::format("  {}: {}\n", key, join(values, " "));
      survey.facts.emplace_back(name + " " + key, join(values, " "));
    }
    json["words"] = table.words;
    list.push_back(std::move(json));
  }
}

/// One task in all three forms. The text leaves out what is zero, which is most of it.
class TaskSurvey {
 public:
  TaskSurvey(std::size_t index, Facts& facts)
      : prefix_(fmt::format("task {} ", index)), facts_(facts) {}

  Json word(const formats::RegisterName& name, std::uint32_t value) {
    Json json{{"name", name.name}, {"value", value}};
    std::vector<std::string> fields;
    for (const formats::BitField& field : name.fields) {
      json["fields"][field.name] = field.of(value);
      if (field.of(value) != 0) fields.push_back(fmt::format("{}={}", field.name, field.of(value)));
    }
    const std::string raw = fmt::format("{:#010x}", value);
    if (value != 0) rows_.push_back({" ", name.name, raw, join(fields, " ")});
    facts_.emplace_back(prefix_ + name.name,
                        fields.empty() ? raw : raw + " (" + join(fields, " ") + ")");
    return json;
  }

  std::string text(const formats::Task& task) const {
    return fmt::format("{}at {:#x}, {}, of which these are not zero:\n{}", prefix_, task.offset,
                       plural(std::ssize(task.writes), "register"), format_table(rows_));
  }

 private:
  std::string prefix_;
  Facts& facts_;
  std::vector<std::vector<std::string>> rows_;
};

void add_tasks(const formats::CompiledProgram& program, Survey& survey) {
  const formats::RegisterMap names(program.generation);
  Json& list = survey.json["tasks"] = Json::array();
  for (const formats::Task& task : program.tasks) {
    TaskSurvey words(list.size(), survey.facts);
    Json header = Json::array();
    for (const std::uint32_t value : task.header)
      header.push_back(words.word(names.header(header.size()), value));
    Json registers = Json::array();
    for (const formats::RegisterWrite& write : task.writes) {
      registers.push_back(words.word(names.at(write.address), write.value));
      registers.back()["address"] = write.address;
    }
    survey.text += words.text(task);
    list.push_back({{"offset", task.offset},
                    {"bytes", task.bytes},
                    {"header", std::move(header)},
                    {"registers", std::move(registers)}});
  }
}

Survey survey_compiled(const formats::CompiledProgram& program, const Json& opening) {
  std::vector<std::string> banner;
  for (const std::string& line : split(program.banner, '\n'))
    if (!trim(line).empty()) banner.emplace_back(trim(line));
  Survey survey{.family = "program for the engine", .stop = program.stop};
  survey.add(opening);
  survey.add({{"banner", banner},
              {"segments", json_list(program.segments, json_region)},
              {"ports", json_list(program.ports, json_compiled_port)},
              {"weight_tiles", json_list(program.weight_tiles, json_region)},
              {"weights_digest", program.weights_digest},
              {"task_count", program.tasks.size()}});
  add_tables(program.tables, survey);
  add_tasks(program, survey);
  return survey;
}

Json json_e5_symbol(const formats::E5Symbol& symbol) {
  if (symbol.kind.empty()) return {{"name", symbol.name}};
  return {{"name", symbol.name},
          {"kind", symbol.kind},
          {"type", symbol.type},
          {"shape", symbol.kind == "tensor" ? Json(symbol.shape) : Json("")},
          {"inputs", symbol.inputs},
          {"outputs", symbol.outputs},
          {"program", symbol.program}};
}

}  // namespace

Survey survey_hwx(Bytes file) {
  const formats::CompiledProgram program = formats::decode_hwx(file);
  return survey_compiled(program, {{"kind", "HWX"}, {"chip", chip_name(program.generation)}});
}

Survey survey_ane(Bytes file) {
  const formats::CompiledProgram program = formats::decode_ane(file);
  return survey_compiled(program,
                         {{"kind", "ANE"}, {"task_layout", chip_name(program.generation)}});
}

Survey survey_e5(Bytes file) {
  const formats::E5Program program = formats::decode_e5(file);
  const char* guesses =
      program.has_header
          ? "every field's meaning, after one published reader; Apple gives no schema"
          : "that the root's fields are symbols, build information, sections and a version; only "
            "the strings are certain";
  Survey survey{.family = "E5 program", .stop = program.stop};
  survey.add({{"kind", "E5"},
              {"guesses", guesses},
              {"version", program.version},
              {"build_info", std::map<std::string, std::string>(program.build_info.begin(),
                                                                program.build_info.end())},
              {"sections", json_list(program.sections,
                                     [&](const formats::E5Section& section) {
                                       return program.has_header ? Json{{"name", section.name},
                                                                        {"bytes", section.bytes}}
                                                                 : Json{{"name", section.name}};
                                     })},
              {"symbols", json_list(program.symbols, json_e5_symbol)},
              {"strings", program.strings}});
  return survey;
}

Survey survey_caches(const std::vector<fs::path>& caches) {
  const std::vector<formats::CachedBundle> bundles = formats::list_bundles(caches);
  std::map<std::tuple<std::string, std::string, std::string>,
           std::pair<std::int64_t, std::uint64_t>>
      groups;
  std::uint64_t bytes = 0;
  for (const formats::CachedBundle& bundle : bundles) {
    auto& group = groups[{bundle.app, bundle.os_build, bundle.chip}];
    ++group.first;
    group.second += bundle.bytes;
    bytes += bundle.bytes;
  }
  const auto json_group = [](const auto& group) {
    const auto& [app, os_build, chip] = group.first;
    return Json{{"app", app},
                {"os_build", os_build},
                {"chip", chip},
                {"bundles", group.second.first},
                {"bytes", group.second.second}};
  };
  const auto json_bundle = [](const formats::CachedBundle& bundle) {
    return Json{{"app", bundle.app},     {"os_build", bundle.os_build},   {"chip", bundle.chip},
                {"bytes", bundle.bytes}, {"back_ends", bundle.back_ends}, {"name", bundle.key}};
  };
  Survey survey{"compile cache"};
  survey.add({{"kind", survey.family},
              {"bundle_count", bundles.size()},
              {"bytes", bytes},
              {"totals", json_list(groups, json_group)},
              {"bundles", json_list(bundles, json_bundle)}});
  return survey;
}

}  // namespace milane::lab
