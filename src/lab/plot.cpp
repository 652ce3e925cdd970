#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "lab/html.h"

namespace milane::lab {
namespace {

// The frame, in a picture of 920 by 400. The legend lies above it.
constexpr double kPlotLeft = 80;
constexpr double kPlotRight = 900;
constexpr double kPlotTop = 56;
constexpr double kPlotBottom = 350;
constexpr std::size_t kPlotColors = 6;
constexpr double kFarAway = std::numeric_limits<double>::infinity();

/// An axis that reaches from one round number to another.
class Scale {
 public:
  Scale(const Plot& plot, const Plot::Axis& axis, double Plot::Point::* coordinate, double from,
        double to)
      : logarithmic_(axis.logarithmic), from_(from), to_(to) {
    for (const Plot::Series& series : plot.series) {
      for (const Plot::Point& point : series.points) {
        const double at = along(point.*coordinate);
        whole_ = whole_ && (!std::isfinite(at) || at == std::round(at));
        low_ = std::isfinite(at) ? std::min(low_, at) : low_;
        high_ = std::isfinite(at) ? std::max(high_, at) : high_;
      }
    }
    if (low_ > high_) low_ = high_ = 0;
    const double magnitude = std::max(std::abs(low_), std::abs(high_));
    if (high_ - low_ <= magnitude * 1e-9) high_ = low_ + std::max(magnitude / 8, 1.0);
    // About six steps of 1, 2 or 5 times a power of ten.
    const double rough = std::max(high_ / 6 - low_ / 6, logarithmic_ || whole_ ? 1 : 1e-300);
    const double decade = std::pow(10, std::floor(std::log10(rough)));
    step_ = decade * (rough > 7 * decade     ? 10
                      : rough > 3 * decade   ? 5
                      : rough > 1.4 * decade ? 2
                                             : 1);
    low_ = std::floor(low_ / step_) * step_;
    high_ = std::ceil(high_ / step_) * step_;
  }

  /// In the picture; nothing if the axis cannot show it.
  std::optional<double> place(double value) const {
    if (value == kFarAway) return to_;
    const double position = position_of(along(value));
    return std::isfinite(position) ? std::optional(position) : std::nullopt;
  }

  /// Each tick's place and text.
  std::vector<std::pair<double, std::string>> ticks() const {
    std::vector<std::pair<double, std::string>> all;
    for (int i = 0; i < 16 && low_ + i * step_ < high_ + step_ / 2; ++i) {
      const double at = (std::round(low_ / step_) + i) * step_;
      all.emplace_back(position_of(at), fmt::format("{:g}", logarithmic_ ? std::pow(10, at) : at));
    }
    return all;
  }

 private:
  double along(double value) const { return logarithmic_ ? std::log10(value) : value; }
  double position_of(double at) const {
    return from_ + (at - low_) / (high_ - low_) * (to_ - from_);
  }

  bool logarithmic_;
  double from_;
  double to_;
  bool whole_ = true;
  double low_ = kFarAway;
  double high_ = -kFarAway;
  double step_ = 1;
};

std::string svg_text(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor,
                     escape_html(text));
}

std::string svg_upright(std::string_view style, double x) {
  return fmt::format("<path class=\"{}\" d=\"M{:.1f} {}V{}\"/>\n", style, x, kPlotTop, kPlotBottom);
}

std::string svg_axes(const Plot& plot, const Scale& x, const Scale& y) {
  std::string svg;
  for (const auto& [at, text] : x.ticks()) {
    svg += svg_upright("grid", at) + svg_text(at, kPlotBottom + 20, "middle", text);
  }
  for (const auto& [at, text] : y.ticks()) {
    svg += fmt::format("<path class=\"grid\" d=\"M{} {:.1f}H{}\"/>\n", kPlotLeft, at, kPlotRight);
    svg += svg_text(kPlotLeft - 8, at + 4, "end", text);
  }
  return svg + svg_text((kPlotLeft + kPlotRight) / 2, kPlotBottom + 42, "middle", plot.x.title) +
         "<g transform=\"rotate(-90)\">" +
         svg_text(-(kPlotTop + kPlotBottom) / 2, 14, "middle", plot.y.title) + "</g>\n";
}

std::string svg_series(const Plot::Series& series, const Scale& x, const Scale& y) {
  std::string svg;
  std::string path;
  bool joined = false;
  for (const Plot::Point& point : series.points) {
    const std::optional<double> across = x.place(point.x);
    const std::optional<double> down = y.place(point.y);
    if (across && down && series.dots) {
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{}</title></circle>)",
                         *across, *down, escape_html(point.label));
    } else if (across && down) {
      // A step of no length lets a lone point show.
      path +=
          fmt::format("{}{:.1f} {:.1f}{}", joined ? 'L' : 'M', *across, *down, joined ? "" : "h0");
    }
    joined = across && down;
  }
  if (path.empty()) return svg;
  return R"(<path fill="none" stroke="currentColor" stroke-width="2" stroke-linecap="round" )"
         R"(stroke-linejoin="round" d=")" +
         path + "\"/>";
}

}  // namespace

std::string Plot::svg() const {
  const Scale across(*this, x, &Point::x, kPlotLeft, kPlotRight);
  const Scale down(*this, y, &Point::y, kPlotBottom, kPlotTop);
  std::string svg =
      fmt::format("<svg viewBox=\"0 0 920 400\" role=\"img\" aria-label=\"{} by {}\">\n",
                  escape_html(y.title), escape_html(x.title));
  svg += svg_axes(*this, across, down);
  double legend = kPlotLeft;
  for (std::size_t i = 0; i < series.size(); ++i) {
    svg +=
        fmt::format(R"svg(<g fill="currentColor" style="color: var(--s{})">)svg", i % kPlotColors);
    svg += svg_series(series[i], across, down);
    svg += fmt::format("<rect x=\"{:.1f}\" y=\"10\" width=\"10\" height=\"10\"/></g>\n", legend);
    svg += svg_text(legend + 16, 20, "start", series[i].name);
    legend += 40 + 7 * static_cast<double>(series[i].name.size());
  }
  for (const Mark& mark : marks) {
    const std::optional<double> at = across.place(mark.x);
    if (!at) continue;
    const bool on_left = *at < (kPlotLeft + kPlotRight) / 2;
    svg += svg_upright("mark", *at) +
           svg_text(*at, kPlotTop - 8, on_left ? "start" : "end", mark.label);
  }
  return svg + "</svg>\n";
}

}  // namespace milane::lab
