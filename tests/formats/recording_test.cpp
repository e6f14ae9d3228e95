#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <sys/resource.h>

#include <cstdio>
#include <random>

#include "formats/extract.hpp"
#include "formats/inspect.hpp"
#include "formats/recording_reader.hpp"
#include "formats/recording_writer.hpp"
#include "formats/scratch.hpp"
#include "formats/version1_recording.hpp"
#include "memory/pool.hpp"
#include "message/codec.hpp"

namespace tailrace::formats {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::ThrowsMessage;

Bytes bytes_in(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string text_in(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A part in plain values.
struct Sample {
  Header header;
  std::string payload{};

  auto fields() const {
    return std::tuple(header.source, header.frame, header.index, header.last, header.kind,
                      header.flags, header.encoding, text_in(header.user.view()), header.type,
                      payload);
  }
  bool operator==(const Sample& other) const { return fields() == other.fields(); }
};

using Samples = std::vector<std::vector<Sample>>;

Sample packed(Header header, Encoding encoding, const std::string& plain) {
  std::string payload(codec::bound(encoding, plain.size()), '\0');
  codec::Compressor compressor(encoding, 1);
  payload.resize(*compressor.compress(bytes_in(plain), std::as_writable_bytes(std::span(payload))));
  header.encoding = encoding;
  return {header, payload};
}

const Samples three_frames{{{{.source = 1, .frame = 0}, "first"}, {{.source = 2, .frame = 0}, ""}},
                           {{{.source = 1, .frame = 1}, "second"}},
                           {{{.source = 1, .frame = 2}, "third"}}};

struct Contents {
  Samples messages;
  std::vector<std::uint64_t> offsets;
  bool cut = false;
  std::string fault;
  std::uint64_t sound_size = 0;
};

Contents read_recording(const std::string& path) {
  const os::File file = os::File::for_reading(path);
  const std::string bytes = contents_of(path);
  RecordingReader reader(file);
  Contents contents;
  for (RecordedMessage message; reader.next(message);) {
    contents.offsets.push_back(message.offset);
    auto& parts = contents.messages.emplace_back();
    for (const RecordedPart& part : message.parts) {
      parts.push_back({part.header, bytes.substr(part.offset, part.stored_size)});
    }
  }
  contents.cut = reader.cut();
  contents.fault = reader.fault();
  contents.sound_size = reader.sound_size();
  return contents;
}

/// A record with sound checksums, whatever it holds.
std::string raw_record(std::uint32_t type, const std::string& table, const std::string& payload) {
  tlr::RecordHeader header{static_cast<tlr::RecordType>(type),
                           static_cast<std::uint32_t>(table.size()), payload.size(),
                           checksum(bytes_in(table))};
  header.header_checksum = tlr::header_checksum(header);
  return text_in(bytes_of(header)) + table + payload;
}

struct Printed {
  std::string out;
  std::string notes;
  std::string error;
};

class Recording : public testing::Test {
 protected:
  Message message_of(const std::vector<Sample>& parts) {
    Message message;
    for (const auto& [header, payload] : parts) {
      Buffer buffer;
      if (!payload.empty()) {
        buffer = pool->allocate(payload.size(), detail::Pool::Effort::grow);
        std::memcpy(buffer.bytes().data(), payload.data(), payload.size());
      }
      message.add(header, std::move(buffer));
    }
    return message;
  }

  void write(const std::string& target, const Samples& messages, std::uint64_t keep = 0) {
    RecordingWriter writer(RecordingWriter::claim(target, false), keep);
    for (const auto& parts : messages) writer.append(message_of(parts));
    writer.close();
  }

  std::string recorded(const Samples& messages) {
    write(path, messages);
    return contents_of(path);
  }

  Printed print(const std::function<void(std::FILE*, std::FILE*)>& command) {
    std::FILE* out = std::fopen(scratch.write("out", "").c_str(), "a");
    std::FILE* notes = std::fopen(scratch.write("notes", "").c_str(), "a");
    std::string error;
    try {
      command(out, notes);
    } catch (const InputError& thrown) {
      error = thrown.what();
    }
    std::fclose(out);
    std::fclose(notes);
    return {contents_of(scratch.path("out")), contents_of(scratch.path("notes")), error};
  }
  Printed inspected(bool json = true) {
    return print([&](std::FILE* out, std::FILE* notes) { inspect({path}, json, out, notes); });
  }
  Printed extracted(std::uint32_t source) {
    return print([&](std::FILE* out, std::FILE* notes) { extract({path}, source, out, notes); });
  }

  const std::shared_ptr<detail::Pool> pool = std::make_shared<detail::Pool>(64 << 20, false);
  const Scratch scratch;
  const std::string path = scratch.path("run.tlr");
};

TEST_F(Recording, KeepsEveryHeaderFieldAndPayload) {
  EXPECT_TRUE(rc::check([&] {
    std::mt19937_64 random(*rc::gen::arbitrary<std::uint64_t>());
    const auto narrow = [&] { return static_cast<std::uint32_t>(random()); };
    const auto noise = [&](std::size_t size) { return std::string(size, char(random())); };
    Samples messages(random() % 4);
    for (auto& parts : messages) {
      for (std::size_t count = 1 + random() % 3; count != 0; --count) {
        parts.push_back(
            {{narrow(), random(), narrow(), random() % 2 == 0, static_cast<std::uint16_t>(random()),
              narrow(), static_cast<Encoding>(random() % 3),
              UserBytes(bytes_in(noise(random() % (UserBytes::limit + 1)))),
              random() % 2 == 0 ? 0 : narrow()},
             noise(random() % 10 == 0 ? 600'000 : random() % 200)});
      }
    }
    RecordingWriter writer(RecordingWriter::claim(scratch.write("run.tlr", ""), false));
    for (const auto& parts : messages) writer.append(message_of(parts));
    RC_ASSERT((read_recording(path).messages == messages));
  }));
}

TEST_F(Recording, TakesAMessageWithMorePartsThanOneSystemCallDoes) {
  Samples messages(1);
  for (std::uint32_t i = 0; i < 3000; ++i) {
    messages[0].push_back({{.source = i}, i % 7 == 0 ? "" : std::to_string(i)});
  }
  write(path, messages);
  EXPECT_TRUE(read_recording(path).messages == messages);
}

TEST_F(Recording, CutAtAnyByteOpensUpToItsLastWholeRecordAndSaysSo) {
  const std::string bytes = recorded(three_frames);
  const Contents whole = read_recording(path);
  EXPECT_FALSE(whole.cut);
  const std::array ends{whole.offsets[1], whole.offsets[2], bytes.size() - 32};
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    const Contents found = read_recording(scratch.write("cut.tlr", bytes.substr(0, size)));
    const auto kept =
        std::count_if(ends.begin(), ends.end(), [&](auto end) { return end <= size; });
    EXPECT_TRUE(found.messages == Samples(three_frames.begin(), three_frames.begin() + kept));
    EXPECT_TRUE(found.cut) << size;
    EXPECT_EQ(found.fault, "");
  }
}

TEST_F(Recording, AChangeToAnyByteIsBlamedOnItsRecord) {
  const std::string bytes = recorded(three_frames);
  std::vector<std::uint64_t> starts = read_recording(path).offsets;
  starts.push_back(bytes.size() - 32);
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 0x10;
    scratch.write("run.tlr", damaged);
    if (at < starts[0]) {
      EXPECT_THROW(read_recording(path), InputError) << at;
      continue;
    }
    const auto start = std::upper_bound(starts.begin(), starts.end(), at) - 1;
    const Contents found = read_recording(path);
    EXPECT_THAT(found.fault, HasSubstr("run.tlr: offset " + std::to_string(*start) + ": "));
    EXPECT_EQ(found.messages.size(), start - starts.begin());
    EXPECT_FALSE(found.cut);
  }
}

TEST_F(Recording, GoesOnAfterATornTailOrAClosingRecord) {
  const std::string bytes = recorded({three_frames[0], three_frames[1]});
  for (const std::size_t size : {std::size_t{5}, bytes.size() - 40, bytes.size()}) {
    const Contents before = read_recording(scratch.write("run.tlr", bytes.substr(0, size)));
    write(path, Samples(three_frames.begin() + std::ssize(before.messages), three_frames.end()),
          before.sound_size);
    const Contents after = read_recording(path);
    EXPECT_TRUE(after.messages == three_frames) << size;
    EXPECT_FALSE(after.cut);
  }
  EXPECT_TRUE(read_recording(scratch.write("run.tlr", bytes + bytes.substr(32, 9))).cut);
}

TEST_F(Recording, ANewerVersionAndAForeignFileAreRefused) {
  std::string bytes = recorded({});
  bytes[8] = 2;
  scratch.write("run.tlr", bytes);
  EXPECT_THAT(inspected().error, HasSubstr("version 2, and this program reads up to version 1"));
  scratch.write("run.tlr", "hello");
  EXPECT_THAT(inspected().error, HasSubstr("not a Tailrace recording"));
  std::filesystem::remove(path);
  EXPECT_THAT(inspected().error, HasSubstr("run.tlr: No such file"));
}

TEST_F(Recording, MetadataAndUnknownRecordsEntriesAndFieldsAreSkipped) {
  const std::string unknown_entry("\x09\x00\x06\x00??", 6);
  tlr::FileHeader header{.metadata_size = 6,
                         .metadata_checksum = checksum(bytes_in(unknown_entry))};
  header.header_checksum = tlr::header_checksum(header);
  const tlr::PartEntry longer{.entry = {.size = sizeof(tlr::PartEntry) + 3},
                              .source = 4,
                              .last = 1,
                              .stored_size = 2,
                              .payload_checksum = checksum(bytes_in("hi"))};
  const Contents found = read_recording(scratch.write(
      "run.tlr", text_in(bytes_of(header)) + unknown_entry + raw_record(77, "what", "ever") +
                     raw_record(1, unknown_entry + text_in(bytes_of(longer)) + "new", "hi") +
                     raw_record(2, "", "")));
  EXPECT_TRUE(found.messages == (Samples{{{{.source = 4}, "hi"}}}));
  EXPECT_FALSE(found.cut);
}

TEST_F(Recording, ATableThatContradictsItselfIsCorruptDespiteItsChecksum) {
  const std::string start = recorded({});
  const tlr::EntryHeader entry{.size = sizeof(tlr::PartEntry)};
  for (const tlr::PartEntry& part :
       std::vector<tlr::PartEntry>{{.entry = {.size = 0}},
                                   {.entry = {.size = 8}},
                                   {.entry = {.size = 99}},
                                   {.entry = entry, .encoding = 9},
                                   {.entry = entry, .user_size = 1},
                                   {.entry = entry, .stored_size = 1},
                                   {.entry = entry, .stored_size = 3}}) {
    scratch.write("run.tlr", start + raw_record(1, text_in(bytes_of(part)), "hi"));
    EXPECT_THAT(read_recording(path).fault,
                AllOf(HasSubstr("offset 64: the record is corrupt"), Not(HasSubstr("checksum"))));
  }
}

TEST_F(Recording, ATypeIsAnEntryOfItsOwnAndNoTypeIsNone) {
  const std::string start = recorded({}).substr(0, 32);
  const std::string closing = raw_record(2, "", "");
  const std::string part =
      text_in(bytes_of(tlr::PartEntry{.entry = {.size = 56},
                                      .last = 1,
                                      .stored_size = 2,
                                      .decoded_size = 2,
                                      .payload_checksum = checksum(bytes_in("hi"))}));
  const std::string type("\x02\x00\x08\x00\x44\x33\x22\x11", 8);
  EXPECT_EQ(recorded({{{{}, "hi"}}}), start + raw_record(1, part, "hi") + closing);
  EXPECT_EQ(recorded({{{{.type = 0x11223344}, "hi"}, {{}, "hi"}}}),
            start + raw_record(1, part + type + part, "hihi") + closing);

  scratch.write("run.tlr", start + raw_record(1, type + part, "hi"));
  EXPECT_THAT(read_recording(path).fault, HasSubstr("a type before any part"));
  scratch.write("run.tlr", start + raw_record(1, part + std::string("\x02\x00\x04\x00", 4), "hi"));
  EXPECT_THAT(read_recording(path).fault, HasSubstr("type is too short"));
}

TEST_F(Recording, OfVersion1OpensForEver) {
  scratch.write("run.tlr", version1_recording);
  const Contents found = read_recording(path);
  ASSERT_EQ(found.messages.size(), 2);
  EXPECT_TRUE(found.messages[0][0] ==
              (Sample{{1, 0x100000002, 0, false, 7, flag::built | flag::first_user, Encoding::none,
                       UserBytes(bytes_in("mine"))},
                      "plain"}));
  EXPECT_THAT(inspected().out,
              EndsWith(R"("missing": [2], "sources": [1], "late": [2], "bytes": 305}
], "cut": false, "corrupt": false}
)"));
  EXPECT_EQ(extracted(1).out, "plain" + std::string(100, 'z'));
  EXPECT_EQ(extracted(2).out, std::string(200, 'l'));
}

TEST_F(Recording, HasOneWriterAtATimeAndIsLeftAloneByASecond) {
  RecordingWriter first(RecordingWriter::claim(path, true));
  EXPECT_TRUE(RecordingWriter::is_bare(os::File::for_reading(path)));
  first.append(message_of(three_frames[0]));
  EXPECT_FALSE(RecordingWriter::is_bare(os::File::for_reading(path)));
  EXPECT_THAT([&] { write(path, {}); }, ThrowsMessage<Error>(HasSubstr("another sink")));
  EXPECT_THAT([&] { RecordingWriter::claim(path, true); },
              ThrowsMessage<Error>(HasSubstr("exists")));
  EXPECT_EQ(read_recording(path).messages.size(), 1);
}

TEST_F(Recording, AFullDiskIsAnErrorAndTheNullDeviceIsNot) {
  EXPECT_THAT([&] { write("/dev/full", three_frames); },
              ThrowsMessage<Error>(HasSubstr("/dev/full: No space left")));
  EXPECT_NO_THROW(write("/dev/null", three_frames));
}

TEST_F(Recording, AShortWriteAtTheFileSizeLimitIsAnErrorAndLeavesACutFile) {
  rlimit old{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &old), 0);
  const rlimit small{200, old.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
  std::string error;
  try {
    write(path, three_frames);
  } catch (const Error& thrown) {
    error = thrown.what();
  }
  ::setrlimit(RLIMIT_FSIZE, &old);
  EXPECT_THAT(error, HasSubstr("`ulimit -f` of 200 B"));
  const Contents found = read_recording(path);
  EXPECT_TRUE(found.cut);
  EXPECT_EQ(found.messages.size(), 1);
}

TEST_F(Recording, InspectMergesRecordsByFrameAndTellsWholeMissingAndLateApart) {
  write(path, {{{{.source = 3, .frame = 9, .index = 1}, "b"}},
               {packed({.source = 0, .frame = 4}, Encoding::zstd, std::string(1000, 'x')),
                {{.source = 1, .frame = 4, .flags = flag::missing}},
                {{.source = 2, .frame = 4, .index = 1}, "end"}},
               {{{.source = 3, .frame = 9, .last = false}, "a"}},
               {{{.source = 1, .frame = 4, .flags = flag::late}, "late"}}});
  const Printed json = inspected();
  EXPECT_EQ(json.out, R"({"frames": [
  {"frame": 4, "complete": false, "missing": [1, 2], "sources": [0], "late": [1], "bytes": 1007},
  {"frame": 9, "complete": true, "missing": [], "sources": [3], "late": [], "bytes": 2}
], "cut": false, "corrupt": false}
)");
  EXPECT_EQ(json.notes + json.error, "");
  EXPECT_THAT(inspected(false).out,
              AllOf(testing::ContainsRegex("4 +incomplete +1007 +0 +1-2 +1\n"),
                    HasSubstr("2 frames: 1 complete, 1 incomplete; 1009 B of payload, stored in")));
}

TEST_F(Recording, ExtractGivesASourceDecompressedInOrderOfFrameAndIndex) {
  const std::string large(700'000, 'L');
  write(path, {{packed({.source = 5, .frame = 2, .index = 1}, Encoding::lz4, large),
                {{.source = 6, .frame = 2}, "other"}},
               {{{.source = 5, .frame = 3}, large}},
               {packed({.source = 5, .frame = 2, .last = false}, Encoding::zstd, "two")},
               {{{.source = 5, .frame = 1, .flags = flag::late}, "one"}},
               {{{.source = 9, .frame = 1, .encoding = Encoding::zstd}, "not zstd"}}});
  EXPECT_TRUE(extracted(5).out == "onetwo" + large + large);
  EXPECT_THAT(extracted(7).error, HasSubstr("has no source 7; its sources are 5-6,9"));
  EXPECT_THAT(extracted(9).error, HasSubstr("in frame 1, the zstd payload is corrupt"));
}

TEST_F(Recording, ExtractTellsOfPartsThatWereRecordedTwice) {
  write(path, {{{{.source = 1, .frame = 1}, "a"}},
               {{{.source = 1, .frame = 2}, "a"}},
               {{{.source = 1, .frame = 1}, "a"}},
               {{{.source = 2, .frame = 1}, "b"}},
               {{{.source = 2, .frame = 1}, "c"}}});
  EXPECT_EQ(extracted(1).out, "aaa");
  EXPECT_THAT(extracted(1).notes, EndsWith("repeats: 1\n"));
  EXPECT_EQ(extracted(2).notes, "");
}

TEST_F(Recording, InspectAndExtractGiveWhatPrecedesACutOrDamage) {
  std::string bytes = recorded(three_frames);
  scratch.write("run.tlr", bytes.substr(0, bytes.find("third")));
  EXPECT_THAT(inspected().out, EndsWith("6}\n], \"cut\": true, \"corrupt\": false}\n"));
  const Printed cut = extracted(1);
  EXPECT_EQ(cut.out + cut.error, "firstsecond");
  EXPECT_THAT(cut.notes, HasSubstr("run.tlr was cut"));

  bytes[bytes.find("third")] = 'T';
  scratch.write("run.tlr", bytes);
  const Printed json = inspected();
  EXPECT_THAT(json.out, EndsWith("6}\n], \"cut\": false, \"corrupt\": true}\n"));
  EXPECT_THAT(json.error, HasSubstr("source 1 in frame 2"));
  const Printed damaged = extracted(1);
  EXPECT_EQ(damaged.out, "firstsecond");
  EXPECT_EQ(damaged.error, json.error);
}

TEST_F(Recording, InspectAndExtractFailWhenTheirOutputIsFull) {
  write(path, three_frames);
  std::FILE* full = std::fopen("/dev/full", "w");
  ASSERT_NE(full, nullptr);
  EXPECT_THROW(inspect({path}, true, full, stderr), os::SystemError);
  EXPECT_THROW(extract({path}, 1, full, stderr), os::SystemError);
  std::fclose(full);
}

}  // namespace
}  // namespace tailrace::formats
