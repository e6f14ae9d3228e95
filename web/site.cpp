#include "site.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <assets.hpp>
#include <limits>

namespace tailrace::web {
namespace {

using runner::Metric;

/// Ten minutes, at a point a second, unless the topology has many hundreds of channels.
constexpr std::size_t most_points = 600;
constexpr std::size_t most_history_bytes = std::size_t{4} << 20U;

std::string hash_source(const std::string& text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  ::SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  std::array<char, std::size_t{2} * SHA256_DIGEST_LENGTH> base64{};
  ::EVP_EncodeBlock(reinterpret_cast<unsigned char*>(base64.data()), digest.data(), digest.size());
  return std::string("'sha256-") + base64.data() + "'";
}

void fill(std::string& page, const std::string& tag, const char* content) {
  page.insert(page.find(tag) + tag.size(), content);
}

prometheus::ClientMetric sample_of(const Metric& metric, std::size_t row) {
  const auto scaled = [&](std::uint64_t value) {
    return static_cast<double>(value) / (metric.in_nanoseconds ? 1e9 : 1);
  };
  prometheus::ClientMetric sample;
  if (metric.kind != Metric::histogram) {
    sample.counter.value = sample.gauge.value = scaled(metric.values.at(row));
    return sample;
  }
  std::size_t at = row * (1 + metric.bounds.size());
  sample.histogram.sample_sum = scaled(metric.values.at(at));
  for (const std::uint64_t bound : metric.bounds)
    sample.histogram.bucket.push_back({metric.values.at(++at), scaled(bound)});
  sample.histogram.bucket.back().upper_bound = std::numeric_limits<double>::infinity();
  sample.histogram.sample_count = metric.values.at(at);
  return sample;
}

}  // namespace

Site::Site(runner::Bulletin first)
    : page_(assets::html),
      policy_("default-src 'none'; script-src " + hash_source(assets::script) + "; style-src " +
              hash_source(assets::style) +
              "; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
              "require-trusted-types-for 'script'; trusted-types 'none'") {
  fill(page_, "<script>", assets::script);
  fill(page_, "<style>", assets::style);
  note(std::move(first));
}

void Site::note(runner::Bulletin bulletin) {
  const std::lock_guard lock(mutex_);
  history_bytes_ += bulletin.point.size();
  history_.emplace_back(bulletin.number, std::move(bulletin.point));
  for (; history_.size() > most_points ||
         (history_.size() > 1 && history_bytes_ > most_history_bytes);
       history_.pop_front())
    history_bytes_ -= history_.front().second.size();
  latest_ = std::make_shared<const runner::Bulletin>(std::move(bulletin));
}

std::shared_ptr<const runner::Bulletin> Site::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

std::string Site::news(std::uint64_t after) const {
  const std::lock_guard lock(mutex_);
  std::string json =
      R"({"status":)" + latest_->status + R"(,"log":)" + latest_->log + R"(,"history":[)";
  for (const auto& [number, point] : history_) {
    if (number > after) json += (json.back() == '[' ? "" : ",") + point;
  }
  return json + "]}";
}

std::string Site::metrics() const {
  using Type = prometheus::MetricType;
  constexpr std::array types{Type::Counter, Type::Gauge, Type::Histogram};
  std::vector<prometheus::MetricFamily> families;
  const std::lock_guard lock(metrics_mutex_);
  const std::shared_ptr<const runner::Bulletin> bulletin = latest();
  if (metrics_.first == bulletin->number) return metrics_.second;
  for (const runner::MetricTable& table : bulletin->tables) {
    if (table.rows.empty()) continue;
    for (const Metric& metric : table.metrics) {
      families.push_back({metric.name, metric.help, types.at(metric.kind), {}});
      for (std::size_t row = 0; row < table.rows.size(); ++row) {
        prometheus::ClientMetric& sample =
            families.back().metric.emplace_back(sample_of(metric, row));
        for (std::size_t label = 0; label < table.labels.size(); ++label)
          sample.label.push_back({table.labels[label], table.rows[row].at(label)});
      }
    }
  }
  metrics_ = {bulletin->number, prometheus::TextSerializer().Serialize(families)};
  return metrics_.second;
}

}  // namespace tailrace::web
