#include "fuzz/seeds.h"

#include "formats/blob.h"
#include "formats/e5_samples.h"
#include "formats/hwx_samples.h"
#include "formats/numpy.h"
#include "formats/safetensors.h"
#include "formats/samples.h"
#include "fuzz/odd_program.h"

namespace milane::testing {
namespace {

NamedTensors sample_tensors() {
  return {{"a", Random(1).normal(DType::fp16, {2, 3})},
          {"b", Tensor::scalar(DType::int64, 7)},
          {"c", Tensor(DType::boolean, {4, 0})}};
}

std::string written_as(const char* name, FunctionRef<void(const fs::path&)> write) {
  const TemporaryFolder folder;
  write(folder / name);
  return std::string(as_text(map_file(folder / name).bytes()));
}

}  // namespace

Seeds mil_seeds() {
  Seeds seeds{std::string(kRichProgram)};
  for (int seed = 0; seed < 40; ++seed) seeds.push_back(odd_program(seed).program.text());
  return seeds;
}

Seeds blob_seeds() {
  formats::BlobWriter writer;
  writer.add(sample_tensors().at("a"));
  writer.add(Tensor::full(DType::uint4, {5}, 3));
  return {std::string(as_text(writer.contents().bytes()))};
}

Seeds protobuf_seeds() {
  Seeds seeds = mil_seeds();
  seeds.resize(4);
  for (std::string& seed : seeds)
    seed = written_as("a.mlmodel", [&](const fs::path& path) { Program::parse(seed).save(path); });
  return seeds;
}

Seeds npy_seeds() {
  Seeds seeds;
  for (const auto& [name, tensor] : sample_tensors()) seeds.push_back(formats::format_npy(tensor));
  return seeds;
}

Seeds npz_seeds() {
  return {written_as("a.npz",
                     [](const fs::path& path) { formats::write_npz(path, sample_tensors()); })};
}

Seeds safetensors_seeds() {
  return {written_as("a.safetensors", [](const fs::path& path) {
    formats::write_safetensors(path, sample_tensors(), {{"format", "pt"}});
  })};
}

Seeds tokenizer_seeds() {
  return {R"({"added_tokens":[{"id":5,"content":"<s>","special":true,"lstrip":true}],
"normalizer":{"type":"NFC"},"pre_tokenizer":{"type":"Sequence","pretokenizers":[
{"type":"Split","pattern":{"Regex":"\\p{L}+|\\s+"},"behavior":"Isolated","invert":false},
{"type":"Digits","individual_digits":true},{"type":"ByteLevel","add_prefix_space":false}]},
"decoder":{"type":"ByteLevel"},
"model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2,"Ġ":3,"Ġab":4},"merges":["a b","Ġ ab"]}})",
          R"({"added_tokens":[{"id":5,"content":"<s>","special":true}],
"normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"▁"},
{"type":"Replace","pattern":{"String":" "},"content":"▁"}]},
"post_processor":{"type":"TemplateProcessing","special_tokens":{"<s>":{"ids":[5]}},
"single":[{"SpecialToken":{"id":"<s>"}},{"Sequence":{"id":"A"}}]},
"decoder":{"type":"Sequence","decoders":[{"type":"ByteFallback"},{"type":"Fuse"},
{"type":"Strip","content":" ","start":1,"stop":0}]},
"model":{"type":"BPE","unk_token":"?","byte_fallback":true,"fuse_unk":true,
"vocab":{"?":0,"a":1,"▁":2,"▁a":3,"<0x62>":4},"merges":[["▁","a"]]}})"};
}

Seeds template_seeds() {
  return {R"({% set ns = namespace(n=0) %}{%- for m in messages[::-1] if m.role != 'tool' -%}
{% set ns.n = ns.n + loop.index0 * 2 % 3 %}{{ m['role'] ~ ': ' + m.content | trim }}
{%- if not loop.last and 'a' in m.content %},{% elif tools is defined %}!{% else %}.{% endif %}
{% endfor %}{{ ns.n }})",
          R"({# A comment. #}{% macro tag(x, end='>') %}<{{ x }}{{ end }}{% endmacro %}
{% for i in range(1, 9, 2) %}{{ tag(i) if i > 2 else {'k': [i, none, true]} | tojson }}{% endfor %}
{{ messages[-1].content.split(' ')[0].lstrip() }}{{ messages | length - 1 }}{{ 'ab'[1:2] }})"};
}

Seeds hwx_seeds() { return {hwx_of(4, linked_tasks()), hwx_of(5, packed_task())}; }

Seeds ane_seeds() { return {ane_of(0x800, linked_tasks(), 2), ane_of(0x800, packed_task(), 1)}; }

Seeds e5_seeds() { return {e5_with_header(), e5_without_header()}; }

}  // namespace milane::testing
