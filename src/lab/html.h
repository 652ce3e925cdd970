#pragma once

// A report as one HTML file with no script and nothing to fetch. All text is escaped.

#include <string>
#include <string_view>
#include <vector>

namespace milane::lab {

struct Plot {
  struct Axis {
    std::string title;
    bool logarithmic = false;
  };
  /// A point that an axis cannot show is left out, but +inf in `y` is drawn at the top edge.
  struct Point {
    double x = 0;
    double y = 0;
    std::string label;  ///< Shown on hover, in a series of dots.
  };
  struct Series {
    std::string name;
    std::vector<Point> points;
    bool dots = false;  ///< A scatter, not a line.
  };
  /// A labelled vertical line.
  struct Mark {
    double x = 0;
    std::string label;
  };

  Axis x;
  Axis y;
  std::vector<Series> series;
  std::vector<Mark> marks;

  std::string svg() const;
};

class Page {
 public:
  explicit Page(std::string_view title);

  void heading(std::string_view text);
  void paragraph(std::string_view text);
  /// A paragraph that stands out as good or bad news.
  void verdict(std::string_view text, bool good);
  /// In a fixed-width font, with its line breaks.
  void code(std::string_view text);
  /// The first row is the header.
  void table(const std::vector<std::vector<std::string>>& rows);
  void plot(const Plot& plot);

  std::string html() const;

 private:
  std::string title_;
  std::string body_;
};

/// Safe both as text and in a quoted attribute.
std::string escape_html(std::string_view text);

}  // namespace milane::lab
