#pragma once

// All of range-doppler that has nothing to do with Tailrace: its command line, files and picture.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <tailrace/error.hpp>
#include <vector>

namespace radar {

using tailrace::InputError;

inline constexpr auto patience = std::chrono::seconds(60);

struct Request {
  std::string cube{};
  std::array<std::size_t, 3> shape{};
  int senders = 1;
  int receivers = 1;
  std::string out{};
  std::optional<std::string> picture{};  ///< Empty for the terminal.
};

struct Cube {
  std::size_t chirps = 0;
  std::size_t antennas = 0;
  std::size_t samples = 0;
  std::vector<std::int16_t> values{};
};

struct Map {
  std::size_t ranges = 0;
  std::size_t bins = 0;
  std::vector<double> power{};

  /// Doppler bins count from here, through 0.
  long first_bin() const { return -static_cast<long>(bins / 2); }
  long end_bin() const { return first_bin() + static_cast<long>(bins); }
  double decibels(long range, long bin) const {
    return 10 * std::log10(power[range * bins + (bin + bins) % bins] + 1e-30);
  }
};

inline std::string private_domain() {
  return "range-doppler-" + std::to_string(::getpid()) + "-" +
         std::to_string(std::chrono::steady_clock::now().time_since_epoch().count());
}

inline int number(const std::string& option, std::string_view text, int most) {
  int value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ptr == text.end() && value >= 1 &&
      value <= most)
    return value;
  throw InputError(option + ": '" + std::string(text) + "' is not a number from 1 to " +
                   std::to_string(most));
}

inline Request parse(const std::vector<std::string>& words) {
  const std::string usage =
      "\nusage: range-doppler CUBE --shape CHIRPSxANTENNASxSAMPLES [--senders M] [--receivers N]\n"
      "                     [--out MAP] [--picture [FILE.png]]";
  Request request;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string& option = *word;
    const bool has_value = word + 1 != words.end() && !word[1].starts_with("--");
    if (option == "--picture") {
      request.picture = has_value && !request.cube.empty() ? *++word : "";
    } else if (!option.starts_with("--") && request.cube.empty()) {
      request.cube = option;
    } else if (option == "--out" && has_value) {
      request.out = *++word;
    } else if ((option == "--senders" || option == "--receivers") && has_value) {
      (option == "--senders" ? request.senders : request.receivers) = number(option, *++word, 16);
    } else if (option == "--shape" && has_value && std::ranges::count(word[1], 'x') == 2) {
      std::string_view rest = *++word;
      for (std::size_t& extent : request.shape) {
        extent = number(option, rest.substr(0, rest.find('x')), 1 << 15);
        rest.remove_prefix(rest.find('x') + 1);
      }
    } else {
      throw InputError("cannot make sense of '" + option + "'" + usage);
    }
  }
  if (request.cube.empty() || request.shape[0] == 0)
    throw InputError("give a cube and its shape" + usage);
  return request;
}

inline Cube read_cube(const Request& request) {
  Cube cube{request.shape[0], request.shape[1], request.shape[2]};
  const std::size_t bytes = cube.chirps * cube.antennas * cube.samples * 4;
  std::error_code fault;
  const std::uintmax_t size = std::filesystem::file_size(request.cube, fault);
  if (fault) throw InputError("cannot read " + request.cube + ": " + fault.message());
  if (size != bytes) {
    throw InputError(request.cube + " has " + std::to_string(size) +
                     " bytes, but a cube of that shape has " + std::to_string(bytes));
  }
  cube.values.resize(bytes / 2);
  std::ifstream file(request.cube, std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(cube.values.data()),
                 static_cast<std::streamsize>(bytes))) {
    throw InputError("cannot read " + request.cube);
  }
  return cube;
}

inline void write(const std::string& path, const void* bytes, std::size_t size) {
  std::ofstream file(path, std::ios::binary);
  file.write(static_cast<const char*>(bytes), static_cast<std::streamsize>(size));
  if (!file.flush()) throw InputError("cannot write " + path);
}

/// A target moves, is the strongest within four bins, stands 15 dB above the noise, and is within
/// 20 dB of the strongest such.
inline void print_targets(const Map& map, double noise) {
  struct Peak {
    double level;
    long range, bin;
  };
  std::vector<Peak> peaks;
  const auto ranges = static_cast<long>(map.ranges);
  const auto level = [&](long range, long bin) {
    const bool moving = std::abs(bin) > 1 && bin >= map.first_bin() && bin < map.end_bin();
    return moving && range >= 0 && range < ranges ? map.decibels(range, bin) - noise : 0;
  };
  for (long range = 0; range < ranges; ++range) {
    for (long bin = map.first_bin(); bin < map.end_bin(); ++bin) {
      bool highest = level(range, bin) >= 15;
      for (long near = 0; near < 81 && highest; ++near) {
        highest = level(range + near / 9 - 4, bin + near % 9 - 4) <= level(range, bin);
      }
      if (highest) peaks.push_back({level(range, bin), range, bin});
    }
  }
  std::ranges::sort(peaks, std::greater<>(), &Peak::level);
  if (peaks.empty()) std::puts("no moving target");
  for (const Peak& peak : peaks) {
    if (peak.level < peaks[0].level - 20) break;
    std::printf("moving target at range bin %ld, Doppler bin %+ld: %.0f dB above the noise\n",
                peak.range, peak.bin, peak.level);
  }
}

/// Rows of shades from 0 to 255, each the strongest of its cells, with range running downwards.
inline std::vector<std::string> shades(const Map& map, double noise, std::size_t height,
                                       std::size_t width) {
  const double span = 10 * std::log10(std::ranges::max(map.power) + 1e-30) - noise + 1e-9;
  std::vector<std::string> rows(height, std::string(width, 0));
  const std::size_t down = std::max(height, map.ranges);
  const std::size_t across = std::max(width, map.bins);
  for (std::size_t y = 0; y < down; ++y) {
    for (std::size_t x = 0; x < across; ++x) {
      const double level = map.decibels(static_cast<long>(y * map.ranges / down),
                                        map.first_bin() + static_cast<long>(x * map.bins / across));
      char& shade = rows[y * height / down][x * width / across];
      shade = static_cast<char>(std::max<int>(static_cast<unsigned char>(shade),
                                              static_cast<int>(255 * (level - noise) / span)));
    }
  }
  return rows;
}

/// A grey PNG, uncompressed.
inline std::string png_of(const std::vector<std::string>& rows) {
  const auto big_endian = [](std::size_t value) {
    return std::string{char(value >> 24U), char(value >> 16U), char(value >> 8U), char(value)};
  };
  const auto chunk = [&](const std::string& body) {
    std::uint32_t crc = ~0U;
    for (const char byte : body) {
      crc ^= static_cast<unsigned char>(byte);
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ (crc & 1U) * 0xedb88320U;
    }
    return big_endian(body.size() - 4) + body + big_endian(~crc);
  };
  std::string data = "IDAT\x78\x01";
  std::size_t low = 1;
  std::size_t high = 0;
  for (const std::string& row : rows) {
    const std::size_t size = row.size() + 1;
    data +=
        {char(&row == &rows.back()), char(size), char(size >> 8U), char(~size), char(~size >> 8U)};
    for (const char byte : '\0' + row) {
      data += byte;
      low = (low + static_cast<unsigned char>(byte)) % 65521;
      high = (high + low) % 65521;
    }
  }
  return "\x89PNG\r\n\x1a\n" +
         chunk("IHDR" + big_endian(rows[0].size()) + big_endian(rows.size()) +
               std::string{8, 0, 0, 0, 0}) +
         chunk(data + big_endian(high << 16U | low)) + chunk("IEND");
}

inline void report(const Request& request, const Map& map) {
  if (!request.out.empty()) write(request.out, map.power.data(), map.power.size() * sizeof(double));
  std::vector<double> sorted = map.power;
  std::ranges::sort(sorted);
  const double noise = 10 * std::log10(sorted[sorted.size() / 2] + 1e-30);
  if (request.picture == "") {
    const auto rows = shades(map, noise, std::min<std::size_t>(map.ranges, 32), 64);
    std::printf("range  Doppler bins %+ld to %+ld\n", map.first_bin(), map.end_bin() - 1);
    for (std::size_t y = 0; y < rows.size(); ++y) {
      std::string line = rows[y];
      for (char& shade : line) shade = " .:-=+*#%@"[static_cast<unsigned char>(shade) * 10 / 256];
      std::printf("%5zu |%s|\n", (y * map.ranges + rows.size() - 1) / rows.size(), line.c_str());
    }
  } else if (request.picture) {
    const std::string png = png_of(shades(map, noise, 512, 512));
    write(*request.picture, png.data(), png.size());
  }
  print_targets(map, noise);
}

}  // namespace radar
