// Convolutions and pools. Their results have the channels last, and so stay until a reader minds.
#include <algorithm>
#include <optional>

#include "base/shape.h"
#include "devices/cpu/emit/emit.h"
#include "kernels/simd/window.h"

namespace milane::devices::cpu {
namespace {

View image_of(Planner& planner, const mil::Value& value) {
  View view = planner.view(value);
  if (view.dtype == DType::fp32 && view.is_contiguous(1)) return view;
  return planner.arranged(view, DType::fp32, channels_last(view.rank()));
}

/// The pixels as the rows of a matrix, if the convolution is nothing but a product with it.
std::optional<View> pointwise_rows(const View& input, const mil::Window& window) {
  const bool pointwise = std::ranges::all_of(window.axes, [](const mil::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 &&
           axis.input == axis.output;
  });
  if (!pointwise) return std::nullopt;
  return input.transposed(channels_last(input.rank()))
      .reshaped({input.size() / window.in_channels, window.in_channels});
}

class ConvolutionEmitter {
 public:
  ConvolutionEmitter(Planner& planner, const Group& group, const FusedProduct& fused)
      : planner_(planner),
        op_(group.first()),
        window_(mil::window_of(op_)),
        transposed_(op_.kind == "conv_transpose"),
        weight_(op_.input("weight")),
        taps_(product(weight_.shape(), 2, weight_.rank())),
        channels_(window_.in_channels / window_.groups),
        columns_(window_.out_channels / window_.groups),
        epilogue_(fused.epilogue),
        output_(
            planner.temporary(DType::fp32, window_.output_shape(), channels_last(weight_.rank()))),
        bias_(planner.packed_floats(fused.bias)) {
    if (fused.residual != nullptr) {
      residual_ = planner.arranged(planner.view(*fused.residual), DType::fp32,
                                   channels_last(weight_.rank()));
    }
  }

  View run() {
    // With one channel and a long filter, vectors are better laid along the filter.
    const bool lone = window_.groups == 1 && taps_ >= 8;
    if (!transposed_ && channels_ == 1 && columns_ == 1 && !lone) {
      add_depthwise();
    } else {
      add_product();
    }
    return output_;
  }

 private:
  /// The weights as [groups, taps, channels, columns], row-major.
  View filter_matrices() {
    const Shape shape = transposed_ ? Shape{window_.groups, channels_, columns_, taps_}
                                    : Shape{window_.groups, columns_, channels_, taps_};
    const View filters = planner_.reshaped(planner_.view(weight_), shape);
    return planner_.packed(filters.transposed(transposed_ ? Order{0, 3, 1, 2} : Order{0, 3, 2, 1}),
                           DType::fp32);
  }

  Packed packed_filters() {
    return planner_.weights().pack(weight_,
                                   {.matrices = window_.groups,
                                    .columns = columns_,
                                    .channels = channels_,
                                    .taps = taps_,
                                    .matrix_stride = columns_ * channels_ * taps_,
                                    .column_stride = (transposed_ ? 1 : channels_) * taps_,
                                    .channel_stride = (transposed_ ? columns_ : 1) * taps_});
  }

  /// [taps, channels]
  View depthwise_filters() {
    if (!planner_.constants().contains(weight_)) {
      const View filters = planner_.reshaped(planner_.view(weight_), {window_.groups, taps_});
      return planner_.packed(filters.flipped(), DType::fp32);
    }
    const Tensor given = planner_.constants().stored(weight_);
    Tensor filters = Tensor::uninitialized(DType::fp32, {taps_, window_.groups});
    simd::load_block({given.bytes().data(), 1, taps_, given.dtype()}, taps_, window_.groups,
                     filters.mutable_values<float>().data(), window_.groups);
    return planner_.constant(filters);
  }

  void add_depthwise() {
    const View input = image_of(planner_, op_.input("x"));
    planner_.step({input, depthwise_filters(), output_, bias_, residual_},
                  [sliding = simd::Sliding(window_, input.strides),
                   epilogue = epilogue_](const Frame& frame) {
                    simd::convolve_depthwise(sliding, frame.floats(0), frame.floats(1),
                                             bind_epilogue(epilogue, frame, 3), frame.floats(2),
                                             frame.pool);
                  });
  }

  void add_product() {
    const std::optional<View> rows = pointwise_rows(planner_.view(op_.input("x")), window_);
    const View input = rows ? *rows : image_of(planner_, op_.input("x"));
    const Packed packed = planner_.constants().contains(weight_) ? packed_filters() : nullptr;
    const View filters = packed ? View{} : filter_matrices();
    const simd::Product plan{.rows = output_.size() / window_.out_channels,
                             .columns = columns_,
                             .depth = taps_ * channels_,
                             .a = rows ? rows->matrix() : simd::Strided{},
                             .b = {nullptr, columns_},
                             .c_stride = window_.out_channels,
                             .packed = packed.get(),
                             .epilogue = epilogue_};
    std::vector<simd::BatchItem> groups;
    for (std::int64_t g = 0; g < window_.groups; ++g) {
      groups.push_back({g * channels_ * plan.a.column_stride,
                        packed ? g : g * plan.depth * columns_, g * columns_, g * columns_});
    }
    std::optional<simd::Sliding> sliding;
    if (!rows) sliding.emplace(window_, input.strides, transposed_);
    planner_.step({input, filters, output_, bias_, residual_},
                  [plan, packed, groups, sliding](const Frame& frame) {
                    simd::Product product = plan;
                    product.a.data = frame.data[0];
                    product.b.data = frame.data[1];
                    product.c = frame.floats(2);
                    product.epilogue = bind_epilogue(plan.epilogue, frame, 3);
                    product.batch = groups;
                    if (sliding) {
                      simd::convolve(*sliding, frame.floats(0), product, frame.pool);
                    } else {
                      simd::multiply(product, frame.pool);
                    }
                  });
  }

  Planner& planner_;
  const mil::Op& op_;
  mil::Window window_;
  bool transposed_;
  const mil::Value& weight_;
  std::int64_t taps_;
  // Of one group.
  std::int64_t channels_;
  std::int64_t columns_;
  simd::Epilogue epilogue_;
  View output_;
  View bias_;
  View residual_;
};

}  // namespace

void emit_convolution(Planner& planner, const Group& group, const FusedProduct& fused) {
  planner.define(group.result(), ConvolutionEmitter(planner, group, fused).run());
}

bool emit_pool(Planner& planner, const mil::Op& op) {
  if (op.kind != "max_pool" && op.kind != "avg_pool") return false;
  const simd::Pooling kind = op.kind == "max_pool" ? simd::Pooling::maximum
                             : op.flag("exclude_padding_from_average")
                                 ? simd::Pooling::average_without_padding
                                 : simd::Pooling::average_with_padding;
  const View input = image_of(planner, op.input("x"));
  const View output =
      planner.temporary(DType::fp32, op.result().shape(), channels_last(input.rank()));
  planner.step({input, output}, [kind, sliding = simd::Sliding(mil::window_of(op), input.strides)](
                                    const Frame& frame) {
    simd::pool_window(sliding, kind, frame.floats(0), frame.floats(1), frame.pool);
  });
  planner.define(op.result(), output);
  return true;
}

}  // namespace milane::devices::cpu
