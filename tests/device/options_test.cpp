#include <gmock/gmock.h>

#include <tailrace/error.hpp>
#include <tailrace/options.hpp>

namespace tailrace::test {
namespace {

using namespace std::chrono_literals;

template <class T>
T parsed(std::string_view text) {
  T value{};
  detail::parse_option(text, value);
  return value;
}

template <class T>
void expect_refused(std::initializer_list<std::string> texts, const std::string& wanted) {
  for (const std::string& text : texts) {
    EXPECT_THAT([&] { parsed<T>(text); },
                testing::ThrowsMessage<InputError>(
                    testing::AllOf(testing::HasSubstr(wanted), testing::HasSubstr(text))))
        << text;
  }
}

TEST(Options, ASizeMayBeSpeltInManyWays) {
  for (const char* text : {"64KiB", "64 kib", "65536", " 64K ", "65536 bytes", "0.0625MiB"}) {
    EXPECT_EQ(parsed<Size>(text).bytes, 65536U) << text;
  }
  EXPECT_EQ(parsed<Size>("1.5GB").bytes, 1'500'000'000U);
  EXPECT_EQ(parsed<Size>("5GiB").bytes, std::size_t{5} << 30U);
  EXPECT_EQ(parsed<Size>("0").bytes, 0U);
  expect_refused<Size>({"", "KiB", "-1", "64 kibs", "1,5GB", "1e30", "inf", "nan", "2s"}, "a size");
}

TEST(Options, ATimeNeedsItsUnitUnlessItIsZero) {
  using Time = std::chrono::nanoseconds;
  for (const char* text : {"750ms", "0.75 s", "750000us", "750000µs", "750 MS", "0.0125min"}) {
    EXPECT_EQ(parsed<Time>(text), 750ms) << text;
  }
  EXPECT_EQ(parsed<Time>("2h"), 2h);
  EXPECT_EQ(parsed<Time>("0"), 0s);
  expect_refused<Time>({"", "750", "-1s", "soon", "1e12h", "5 MiB"}, "a time with its unit");
}

TEST(Options, AWholeNumberMustFitItsType) {
  EXPECT_EQ(parsed<int>(" -12 "), -12);
  EXPECT_EQ(parsed<int>("0x1f"), 31);
  EXPECT_EQ(parsed<int>("1e6"), 1'000'000);
  EXPECT_EQ(parsed<std::uint64_t>("18446744073709551615"), UINT64_MAX);
  EXPECT_EQ(parsed<std::int64_t>("-9223372036854775808"), INT64_MIN);
  expect_refused<std::uint8_t>({"256", "-1", "1.5", "", "0x", "12 monkeys"}, "from 0 to 255");
  expect_refused<std::int8_t>({"128", "-129", "nan", "0x-5"}, "from -128 to 127");
  expect_refused<std::uint64_t>({"18446744073709551616", "1e19"}, "a whole number");
}

TEST(Options, FlagsAndRealNumbersAreReadWholeOrNotAtAll) {
  EXPECT_TRUE(parsed<bool>("True"));
  EXPECT_FALSE(parsed<bool>("false"));
  expect_refused<bool>({"", "1", "yes"}, "true or false");
  EXPECT_EQ(parsed<double>("-2.5e3"), -2500);
  expect_refused<double>({"", "inf", "1.5x", "1e999"}, "a number");
  expect_refused<float>({"1e300"}, "a number");
  EXPECT_EQ(parsed<std::string>(" as it is "), " as it is ");
}

}  // namespace
}  // namespace tailrace::test
