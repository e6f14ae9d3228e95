#include <tailrace/serialiser.hpp>

#include "typed/fixture.hpp"

struct Settings {
  std::string text;
};

/// Asks for more than it needs. Some texts make it misbehave.
template <>
struct tailrace::Serialiser<Settings> {
  static std::size_t size(const Settings& value) { return value.text.size() + 1000; }
  static std::size_t write(const Settings& value, std::span<std::byte> to) {
    if (value.text == "unwritable") throw Error("cannot write that");
    if (value.text == "boastful") return to.size() + 1;
    return value.text.copy(reinterpret_cast<char*>(to.data()), to.size());
  }
  static Settings read(std::span<const std::byte> from) {
    Settings value{{reinterpret_cast<const char*>(from.data()), from.size()}};
    if (value.text == "unreadable") throw std::invalid_argument("cannot parse that");
    return value;
  }
};

namespace tailrace::test {
namespace {

static_assert(type_id<Settings> == 0xa34e4190U);

TEST_P(TypedLink, ASerialiserIsCalledAtBothEndsAndPlainValuesNeedNone) {
  const Settings settings{std::string(640, 's')};
  send(node, out, {.frame = 7}, settings).value();
  EXPECT_EQ(node.stats().bytes_allocated, 640U);
  send(node, out, {.frame = 8}, Track{1, 2, 3}).value();
  out.send(to_message({}, make<Calibration>(node).value())).value();
  static_cast<void>(out.close(Deadline::immediate()));

  const auto [header, value] = receive<Settings>(in, ample).value();
  EXPECT_EQ(header.frame, 7U);
  EXPECT_EQ(value.text, settings.text);
  EXPECT_EQ(receive<Track>(in, ample).value().value.phi, 3);
  EXPECT_EQ(receive<Calibration>(in, ample).value().value.version, 3);
  EXPECT_EQ(receive<Track>(in, ample).status(), Status::end_of_stream);
  EXPECT_EQ(bytes_copied(), 0U);
}

TEST_P(TypedLink, AMessageThatCannotBeReadComesWithTheError) {
  const auto refused = [&](const std::string& words) {
    try {
      receive<Settings>(in, ample).value();
    } catch (const UnreadableMessage& error) {
      EXPECT_THAT(error.what(), HasSubstr(words));
      return std::move(error.message());
    }
    throw Error("it was read");
  };
  send(node, out, {}, 2.5).value();
  const Message number = refused("as serialised Settings: it holds f64");
  EXPECT_EQ(deserialise<double>(number), 2.5);

  send(node, out, {}, Settings{"unreadable"}).value();
  EXPECT_EQ(refused("cannot parse that").payload_bytes(), 10U);

  Message two = serialise(node, {}, Settings{"one"}).value();
  two.append(serialise(node, {}, Settings{"two"}).value());
  out.send(std::move(two)).value();
  two = refused("has 2 parts");
  EXPECT_EQ(deserialise<Settings>(two[1]).text, "two");

  send(node, out, {}, Settings{""}).value();
  EXPECT_EQ(receive<Settings>(in, ample).value().value.text, "");
}

TEST_F(TypedNode, AFailedSendKeepsTheValueAndNoMemory) {
  Sender out = node.push("inproc://nobody");
  Settings settings{"precious"};
  // NOLINTNEXTLINE(performance-move-const-arg): it is not taken even when it is offered.
  EXPECT_EQ(send(node, out, {}, std::move(settings), 1ms).status(), Status::timeout);
  EXPECT_EQ(settings.text, "precious");
  EXPECT_THAT(send(node, out, {}, Settings{std::string(mib, 'x')}).reason(),
              HasSubstr("cannot fit"));
  EXPECT_ERROR(send(node, out, {}, Settings{"unwritable"}).value(), "cannot write that");
  EXPECT_ERROR(send(node, out, {}, Settings{"boastful"}).value(),
               "asked for 1008 bytes, and says that it wrote 1009");
  EXPECT_EQ(allocated(), 0U);
}

}  // namespace
}  // namespace tailrace::test
