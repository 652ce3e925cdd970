// Convolutions and pools. Their results have the channels last, and so stay until a reader minds.
#include <algorithm>
#include <array>
#include <optional>

#include "base/numbers.h"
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

/// Ends a transposed convolution whose products are known, as [input pixel, channel, tap]: each
/// output pixel adds those that fall on it.
class OverlapAdd {
 public:
  explicit OverlapAdd(const mil::Window& window)
      : axes_(window.as_3d()), batch_(window.batch), channels_(window.out_channels) {
    for (const mil::WindowAxis& axis : axes_) taps_ *= axis.kernel;
  }

  void run(const float* products, const simd::Epilogue& epilogue, float* output,
           ThreadPool& pool) const {
    const std::int64_t pixels = batch_ * axes_[0].output * axes_[1].output * axes_[2].output;
    pool.run_ranges(pixels, ceil_div(1 << 13, channels_),
                    [&](std::int64_t begin, std::int64_t end) {
                      float* sums = output + begin * channels_;
                      std::fill_n(sums, (end - begin) * channels_, 0.0F);
                      for (std::int64_t i = begin; i < end; ++i)
                        add_pixel(products, i, output + i * channels_);
                      simd::finish_block(epilogue.at(begin * channels_, 0), sums, channels_,
                                         end - begin, channels_);
                    });
  }

 private:
  /// Calls `visit(input, tap)` for each pair that falls on `output`.
  template <class Visit>
  static void each_source(const mil::WindowAxis& axis, std::int64_t output, const Visit& visit) {
    const std::int64_t place = output + axis.pad_before;
    for (std::int64_t input = std::min(place / axis.stride, axis.input - 1); input >= 0; --input) {
      const std::int64_t reach = place - input * axis.stride;
      if (reach < 0 || reach > (axis.kernel - 1) * axis.dilation) return;
      if (axis.dilation == 1) {
        visit(input, reach);
      } else if (reach % axis.dilation == 0) {
        visit(input, reach / axis.dilation);
      }
    }
  }

  void add_pixel(const float* products, std::int64_t pixel, float* sums) const {
    const mil::WindowAxis& deep = axes_[0];
    const mil::WindowAxis& high = axes_[1];
    const mil::WindowAxis& wide = axes_[2];
    const std::int64_t line = pixel / wide.output;
    const std::int64_t plane = line / high.output;
    each_source(deep, plane % deep.output, [&](std::int64_t z, std::int64_t i) {
      each_source(high, line % high.output, [&](std::int64_t y, std::int64_t j) {
        const std::int64_t row = (plane / deep.output * deep.input + z) * high.input + y;
        each_source(wide, pixel % wide.output, [&](std::int64_t x, std::int64_t k) {
          const float* terms = products + (row * wide.input + x) * channels_ * taps_ +
                               (i * high.kernel + j) * wide.kernel + k;
          for (std::int64_t c = 0; c < channels_; ++c) sums[c] += terms[c * taps_];
        });
      });
    });
  }

  std::array<mil::WindowAxis, 3> axes_;
  std::int64_t batch_;
  std::int64_t channels_;
  std::int64_t taps_ = 1;
};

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
    } else if (transposed_ && suits_overlap_add()) {
      add_overlapping();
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

  std::int64_t input_pixels() const {
    return element_count(op_.input("x").shape()) / window_.in_channels;
  }

  /// With a stride, most of each output's patch would be zeros. The price is the products' memory.
  bool suits_overlap_add() const {
    constexpr std::int64_t kMostOverlap = 8;
    const auto is_strided = [](const mil::WindowAxis& axis) { return axis.stride > 1; };
    const std::int64_t outputs = output_.size() / window_.out_channels;
    return std::ranges::any_of(window_.axes, is_strided) &&
           taps_ <= kMostOverlap * outputs / input_pixels();
  }

  void add_overlapping() {
    const View image = planner_.view(op_.input("x"));
    const View rows =
        planner_.packed(planner_.reshaped(image.transposed(channels_last(image.rank())),
                                          {input_pixels(), window_.in_channels}),
                        DType::fp32);
    const std::int64_t width = columns_ * taps_;
    const simd::WeightLayout layout{.matrices = window_.groups,
                                    .columns = width,
                                    .channels = channels_,
                                    .taps = 1,
                                    .matrix_stride = channels_ * width,
                                    .column_stride = 1,
                                    .channel_stride = width};
    const Packed packed =
        planner_.constants().contains(weight_) ? planner_.weights().pack(weight_, layout) : nullptr;
    const View filters = packed ? View{} : planner_.packed(planner_.view(weight_), DType::fp32);
    const View products = planner_.temporary(DType::fp32, {input_pixels(), window_.groups * width});
    const simd::Product plan{.rows = input_pixels(),
                             .columns = width,
                             .depth = channels_,
                             .a = {nullptr, window_.in_channels},
                             .b = {nullptr, width},
                             .c_stride = window_.groups * width,
                             .packed = packed.get()};
    std::vector<simd::BatchItem> groups;
    for (std::int64_t g = 0; g < window_.groups; ++g) {
      groups.push_back({g * channels_, packed ? g : g * layout.matrix_stride, g * width, 0});
    }
    planner_.step({rows, filters, products, output_, bias_, residual_},
                  [plan, packed, groups, overlap = OverlapAdd(window_),
                   epilogue = epilogue_](const Frame& frame) {
                    simd::Product product = plan;
                    product.a.data = frame.data[0];
                    product.b.data = frame.data[1];
                    product.c = frame.floats(2);
                    product.batch = groups;
                    simd::multiply(product, frame.pool);
                    overlap.run(frame.floats(2), bind_epilogue(epilogue, frame, 4), frame.floats(3),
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
