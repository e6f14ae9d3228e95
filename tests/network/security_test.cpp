// Keys, encryption, and callers that are not peers.

#include <sys/stat.h>

#include <list>

#include "link/net/doorway.hpp"
#include "network/faulty_rails.hpp"

namespace tailrace::test {
namespace {

/// A plain connection to one of the test's own ports, or a plain listener on one.
class Stranger {
 public:
  explicit Stranger(const Port& port, bool listens = false) {
    const int on = 1;
    const sockaddr_in address{AF_INET, htons(port.number()), {htonl(INADDR_LOOPBACK)}, {}};
    const auto* const plain = reinterpret_cast<const sockaddr*>(&address);
    ::setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    const bool done =
        listens ? ::bind(socket_, plain, sizeof address) == 0 && ::listen(socket_, 16) == 0
                : ::connect(socket_, plain, sizeof address) == 0;
    if (!done) throw Error("a stranger cannot use the port");
  }
  explicit Stranger(int socket) : socket_(socket) {}
  Stranger(const Stranger&) = delete;
  Stranger& operator=(const Stranger&) = delete;
  ~Stranger() { ::close(socket_); }

  Stranger accept() const { return Stranger(::accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)); }
  void say(const std::string& bytes) const {
    ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  /// All that it is told before it is dropped.
  std::string hear_out() const {
    std::string heard;
    std::array<char, 256> bytes{};
    for (ssize_t count = 0; (count = ::recv(socket_, bytes.data(), bytes.size(), 0)) > 0;)
      heard.append(bytes.data(), count);
    return heard;
  }
  bool dropped() const { return readable(socket_); }

 private:
  int socket_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

std::string greeting(std::uint32_t version, std::uint32_t flags) {
  const detail::net::Greeting record{.version = version, .flags = flags};
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

class Security : public OverFaultyRails {
 protected:
  ~Security() override {
    for (const std::string& file : files) std::filesystem::remove(file);
  }
  std::string key_file(const std::string& text, mode_t mode = 0600) {
    std::string& path = files.emplace_back(testing::TempDir() + "tailrace-key-XXXXXX");
    ::close(::mkstemp(path.data()));
    std::ofstream(path) << text;
    ::chmod(path.c_str(), mode);
    return path;
  }
  /// What a caller is told by a listener with other options.
  std::string refusal(NodeOptions listener, NodeOptions caller) {
    Host far = make_host(std::move(listener));
    Receiver in = far.node.pull(one_rail());
    Host near = make_host(std::move(caller));
    const Result<> sent = near.node.push(one_rail()).send(numbered(near.node, 1), ample);
    EXPECT_EQ(sent.status(), Status::refused);
    EXPECT_EQ(in.try_receive().status(), Status::would_block);
    return sent.reason();
  }
  /// Sends a known text and much else, and returns what crossed first.
  std::string overhear(const NetworkOptions& network) {
    Host far = make_host({.network = network});
    Host near = make_host({.name = "a-telling-name", .network = network});
    near.rails->at(first.place()).crumbs = far.rails->at(first.place()).crumbs = true;
    Receiver in = far.node.pull(one_rail());
    Sender out = near.node.push(one_rail());
    out.send({{.user = UserBytes(std::as_bytes(std::span(plain_text)))}, {}}, ample).value();
    EXPECT_EQ(in.receive(ample).value()[0].header.user.view().size(), plain_text.size());
    for (const std::size_t size :
         {std::size_t{1}, std::size_t{5000}, 3 * mib, std::size_t{16384}}) {
      out.send(dense(near.node, size, size), ample).value();
      near.rails->at(first.place()).breaks += size == 3 * mib ? 1 : 0;
      EXPECT_TRUE(is_dense(in.receive(ample).value(), size, size));
    }
    near.node.close();
    return near.rails->at(first.place()).overheard;
  }

  const std::string secret = "correct horse battery staple";
  const std::string plain_text = "the payload of a message";
  std::vector<std::string> files;
};

TEST_F(Security, AKeyIsProvedAndNeverSent) {
  const std::string crossed = overhear({.key_file = key_file(secret + "\n")});
  EXPECT_EQ(crossed.find(secret), std::string::npos);
  EXPECT_NE(crossed.find(plain_text), std::string::npos);
}

TEST_F(Security, EncryptionHidesNamesHeadersAndPayloads) {
  const std::string crossed = overhear({.key_file = key_file(secret), .encrypt = true});
  for (const std::string& word : {secret, plain_text, std::string("a-telling-name")}) {
    EXPECT_EQ(crossed.find(word), std::string::npos) << word;
  }
}

TEST_F(Security, ACallerIsToldWhatTheTwoDisagreeOn) {
  const NetworkOptions keyed{.key_file = key_file(secret)};
  const NetworkOptions encrypted{.key_file = keyed.key_file, .encrypt = true};
  const std::string wrong =
      refusal({.network = keyed}, {.network = {.key_file = key_file(secret + "s")}});
  EXPECT_THAT(wrong, HasSubstr("key is not the same"));
  EXPECT_EQ(wrong.find(secret), std::string::npos);
  EXPECT_THAT(refusal({.network = keyed}, {}), HasSubstr("needs the domain's key"));
  EXPECT_THAT(refusal({}, {.network = keyed}), HasSubstr("it has no key"));
  EXPECT_THAT(refusal({.network = encrypted}, {.network = keyed}),
              HasSubstr("it has `encrypt` set"));
  EXPECT_THAT(refusal({.network = keyed}, {.network = encrypted}),
              HasSubstr("does not have `encrypt`"));
  EXPECT_THAT(refusal({.domain = "left"}, {.domain = "right"}),
              HasSubstr("domain 'left', and this node in 'right'"));
}

TEST_F(Security, MistakesInKeysAndAddressesAreExplained) {
  const auto opening = [&](const std::string& address,
                           const NetworkOptions& network = {}) -> std::string {
    try {
      make_node({.network = network}).pull(address);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  const std::string good = "tcp://" + first.place();
  EXPECT_EQ(opening(good), "");
  EXPECT_THAT(opening("tcp://*:" + std::to_string(first.number())),
              HasSubstr("needs the domain's key"));
  EXPECT_THAT(opening(good, {.encrypt = true}), HasSubstr("needs the domain's key"));
  EXPECT_THAT(opening(good, {.key_file = key_file("short")}), HasSubstr("too short"));
  EXPECT_THAT(opening(good, {.key_file = key_file(secret, 0644)}), HasSubstr("chmod 600"));
  EXPECT_THAT(opening(good, {.key_file = "/absent/key"}), HasSubstr("cannot read '/absent/key'"));
  EXPECT_THAT(opening(good, {.heartbeat = 0s}), HasSubstr("heartbeat"));
  for (const char* place :
       {"", "data", "127.0.0.1:", "127.0.0.1:65536", "::1:80", ":80", "127.0.0.1:80x"}) {
    EXPECT_THAT(opening(std::string("tcp://") + place), HasSubstr("is not HOST:PORT")) << place;
  }
  EXPECT_THAT(opening("tcp://127.0.0.1:0"), HasSubstr("cannot be 0"));
  EXPECT_THAT(opening(good + ",smoke://signal"), HasSubstr("no kind of rail"));
  std::string many = good;
  for (int i = 0; i < 8; ++i) many += "," + first.place();
  EXPECT_THAT(opening(many), HasSubstr("at most 8 rails"));
}

TEST_F(Security, AChannelThatIsOpenedLaterAtTheSamePlaceIsRefusedToo) {
  const std::string place = "tcp://" + first.place();
  Node far = make_node({.network = {.key_file = key_file(secret)}});
  const Receiver listener = far.pull(place + "/a");
  Node near = make_node({.network = {.linger = 0s}});
  Receiver early = near.pull(place + "/a");
  EXPECT_EQ(early.receive(ample).status(), Status::refused);
  EXPECT_THAT(near.pull(place + "/b").receive(ample).reason(), HasSubstr("needs the domain's key"));
  EXPECT_EQ(early.try_receive().status(), Status::would_block);
}

TEST_F(Security, APortThatIsTakenAndAnotherVersionAreNamed) {
  const Stranger server(first, true);
  const auto told = [&](const std::string& answer) {
    Node node = make_node({.network = {.linger = 0s}});
    Receiver in = node.pull("tcp://" + first.place());
    Result<Message> outcome = in.try_receive();
    while (outcome.status() == Status::would_block) {
      const Stranger call = server.accept();
      call.say(answer);
      call.hear_out();
      outcome = in.try_receive();
    }
    EXPECT_EQ(outcome.status(), Status::refused);
    return outcome.reason();
  };
  EXPECT_THAT(told("SSH-2.0\r\n"), HasSubstr("port is taken by something that is not Tailrace"));
  EXPECT_THAT(told(greeting(77, 0)), HasSubstr("version 77 of the wire format"));
}

TEST_F(Security, GarbageAndOversizedClaimsAreDroppedAndTheApplicationHearsNothing) {
  using detail::net::Greeting;
  Host far = make_host();
  Receiver in = far.node.pull(one_rail());
  const auto answer_to = [&](const std::string& bytes) {
    const Stranger stranger(first);
    stranger.say(bytes);
    return stranger.hear_out();
  };
  EXPECT_EQ(answer_to("GET / HTTP/1.1\r\n\r\n"), "");
  EXPECT_EQ(answer_to(greeting(77, Greeting::dialled)).size(), sizeof(Greeting));
  EXPECT_LT(answer_to(greeting(1, Greeting::dialled) + "\xff\xff\xff\xff").size(), 100U);
  EXPECT_EQ(in.try_receive().status(), Status::would_block);
  EXPECT_EQ(far.node.stats().bytes_allocated, 0U);
}

TEST_F(Security, AStrangerWithoutTheKeyGetsNothingToGuessItFrom) {
  using detail::net::Greeting;
  Host far = make_host({.network = {.key_file = key_file(secret)}});
  const Receiver in = far.node.pull(one_rail());
  const Stranger stranger(first);
  stranger.say(greeting(1, Greeting::dialled | Greeting::keyed) + std::string(32, 'x'));
  EXPECT_EQ(stranger.hear_out().substr(sizeof(Greeting)), std::string(32, '\0'));
}

TEST_F(Security, IdleStrangersGiveWayToAPeer) {
  Host far = make_host();
  Receiver in = far.node.pull(one_rail());
  std::list<Stranger> idlers;
  while (idlers.size() < 2 * detail::net::Doorway::caller_limit) idlers.emplace_back(first);
  Host near = make_host();
  near.node.push(one_rail()).send(numbered(near.node, 1), ample).value();
  EXPECT_EQ(next_number(in), 1U);
  const auto kept = std::count_if(idlers.begin(), idlers.end(),
                                  [](const Stranger& idler) { return !idler.dropped(); });
  EXPECT_LE(static_cast<std::size_t>(kept), detail::net::Doorway::caller_limit);
}

}  // namespace
}  // namespace tailrace::test
