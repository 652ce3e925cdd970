#include "milane/generate.h"
#include "python/parts.h"

namespace milane::python {
namespace {

using HeldLanguageModel = Held<LanguageModel>;
using HeldStream = Held<TokenStream>;

// A string, a list of ids, or a list of (role, content).
Prompt prompt_of(nb::handle object) {
  if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
  if (TokenIds tokens; nb::try_cast(object, tokens)) return tokens;
  std::vector<std::pair<std::string, std::string>> pairs;
  if (!nb::try_cast(object, pairs)) {
    nb::raise_type_error("a prompt is a string, a list of token ids, or a list of messages");
  }
  std::vector<Message> messages;
  for (auto& [role, content] : pairs) messages.push_back({std::move(role), std::move(content)});
  return messages;
}

HeldLanguageModel open_language_model(const std::filesystem::path& model, const nb::dict& given) {
  LanguageModelOptions options;
  Keywords keywords(given);
  if (const nb::object progress = keywords.take("progress"); !progress.is_none()) {
    options.progress = [call = share(progress)](std::string_view file, auto done, auto total) {
      with_gil([&] { (*call)(text_of(file), done, total); });
    };
  }
  keywords.read("device", options.device)
      .read("quantize", options.quantize)
      .read("context", options.context)
      .read("threads", options.threads)
      .end();
  return HeldLanguageModel(without_gil([&] { return LanguageModel(model.string(), options); }));
}

HeldStream start_stream(const HeldLanguageModel& model, nb::handle object, const nb::dict& given) {
  SamplingOptions options;
  Keywords(given)
      .read("max_tokens", options.max_tokens)
      .read("temperature", options.temperature)
      .read("top_k", options.top_k)
      .read("top_p", options.top_p)
      .read("repetition_penalty", options.repetition_penalty)
      .read("seed", options.seed)
      .read("stop", options.stop)
      .read("ignore_end", options.ignore_end)
      .end();
  const Prompt prompt = prompt_of(object);
  return HeldStream(without_gil([&] { return model->stream(prompt, options); }));
}

}  // namespace

void bind_language_models(nb::module_& module) {
  nb::class_<HeldStream>(module, "TokenStream")
      .def(
          "next", [](const HeldStream& self) { return self->next(); }, ReleasesGil())
      .def("result", [](const HeldStream& self) {
        const Generation& result = self->result();
        return report_of(result.text + "\n\n" + result.summary(), result.json());
      });
  nb::class_<HeldLanguageModel>(module, "LanguageModel")
      .def_static("open", open_language_model)
      .def("device", [](const HeldLanguageModel& self) { return self->device(); })
      .def("context", [](const HeldLanguageModel& self) { return self->context(); })
      .def("stream", start_stream)
      .def("encode",
           [](const HeldLanguageModel& self, nb::handle object) {
             const Prompt prompt = prompt_of(object);
             return without_gil([&] { return self->encode(prompt); });
           })
      .def("decode", [](const HeldLanguageModel& self,
                        const TokenIds& tokens) { return text_of(self->decode(tokens)); })
      .def("logits",
           [](const HeldLanguageModel& self, nb::handle object) {
             const Prompt prompt = prompt_of(object);
             return array_of(without_gil([&] { return self->logits(prompt); }));
           })
      .def("perplexity", [](const HeldLanguageModel& self, std::string_view text) {
        return report_of(without_gil([&] { return self->perplexity(text); }));
      });
}

}  // namespace milane::python
