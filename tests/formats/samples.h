#pragma once

#include <string>
#include <string_view>

#include "base/file.h"
#include "base/random.h"
#include "support/expect.h"

namespace milane::testing {

/// A program of one function with this body, from "x" to "y".
inline std::string program_of(std::string_view body) {
  return "program(1.3)\n{\nfunc main<ios18>(tensor<fp16, [2]> x) {\n" + std::string(body) +
         "\n} -> (y);\n}\n";
}

/// Uses most of the language: two functions, flexible shapes, an image, state, blocks that share
/// names, both forms of constexpr, a list and a classifier.
inline constexpr std::string_view kRichProgram = R"mil(program(1.3)
[buildInfo = dict<string, string>({{"maker", "a \"test\"\n"}}), defaultFunction = string("sort")]
{
    func loop<ios18>(tensor<fp16, [?]> x, state<tensor<fp16, [1]>> s, tensor<int32, [1]> n) [FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>, tuple<string, dict<string, list<tensor<int32, [2]>, ?>>>>((("DefaultShapes", {{"x", [12]}}), ("RangeDims", {{"x", [[1, -1]]}}))), InputDefaultValues = dict<string, fp32>({{"n", 0x1.8p+1}})] {
        int32 limit = const()[val = int32(3)];
        int32 last, tensor<fp16, [?]> y = while_loop(loop_vars = (int32(0), x))
            (int32 i, tensor<fp16, [?]> v) {
                bool more = less(x = i, y = limit);
            } -> (more)
            block1(int32 i, tensor<fp16, [?]> v) {
                int32 j = add(x = i, y = int32(1));
                tensor<fp16, [?]> y = add(x = v, y = v);
            } -> (j, y);
        tensor<fp16, [1]> old = read_state(input = s);
        write_state(data = old, input = s);
        tensor<fp16, [2, 6]> w = constexpr_blockwise_shift_scale(data = tensor<int4, [2, 6]>([[-8, 7, 1, 0, 2, 3], [4, 5, 6, -1, -2, -3]]), scale = tensor<fp16, [2, 1]>([[0.5], [2]]));
    } -> (y, w);
    func sort<ios18>(tensor<fp32, [1, 3, ?, ?]> picture) [FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>, tuple<string, dict<string, dict<string, tensor<int32, [?]>>>>>((("DefaultShapes", {{"picture", [1, 3, 1, 2]}}), ("EnumeratedShapes", {{"a", {{"picture", [1, 3, 1, 2]}}}, {"b", {{"picture", [1, 3, 4, 5]}}}}))), ImageLayouts = dict<string, string>({{"picture", "BGR"}})] {
        tensor<fp32, [1, 3]> mean = reduce_mean(axes = tensor<int32, [2]>([2, 3]), keep_dims = bool(false), x = picture);
        tensor<fp32, [3]> gain = constexpr_affine_dequantize()[axis = int32(0), quantized_data = tensor<int8, [3]>([1, 2, 3]), scale = fp32(0.25), zero_point = int8(0)];
        tensor<fp32, [1, 3]> scores = mul(x = mean, y = gain);
        string label, dict<string, fp64> chances = classify(classes = list<string, 3>(["blue", "grün", "red"]), probabilities = scores);
    } -> (label, chances);
}
)mil";

/// Feeds `parse` copies of a file that are cut or have a bit flipped. It may only throw an `Error`.
/// Returns how many it refused.
inline int count_refused_damage(std::string_view file, FunctionRef<void(std::string_view)> parse) {
  constexpr int kCopies = 200;
  Random random(7);
  int refused = 0;
  for (int i = 0; i < kCopies; ++i) {
    std::string copy(file);
    const std::int64_t at = random.integer(0, std::ssize(file) - 1);
    copy[at] = static_cast<char>(copy[at] ^ (1 << random.integer(0, 7)));
    if (i % 4 == 0) copy.resize(at);
    try {
      parse(copy);
    } catch (const Error&) {
      ++refused;
    }
  }
  return refused;
}

}  // namespace milane::testing
