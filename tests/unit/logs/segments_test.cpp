// A log on disk: its segments, its quota, and reading or writing on from anywhere.
#include "protocol/logs/segments.h"

#include <unistd.h>

#include "unit/scratch.h"

namespace inspan::logs {
namespace {

constexpr Time kNow{Duration(1234)};

TEST(Frame, RoundTripsAndIsTakenOnlyWhole) {
  const std::string payload("a\0\xff", 3);
  std::string bytes;
  append_frame(bytes, {std::int64_t{1} << 40, kNow, Source::err, payload});
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    std::string_view part(bytes.data(), size);
    EXPECT_FALSE(take_frame(part));
    EXPECT_EQ(part.size(), size);
  }
  std::string_view whole = bytes;
  const Frame frame = take_frame(whole).value();
  EXPECT_EQ(std::tie(frame.offset, frame.time, frame.source, frame.bytes),
            std::tuple(std::int64_t{1} << 40, kNow, Source::err, payload));
  EXPECT_TRUE(whole.empty());
}

TEST(Cursor, RoundTripsAndRefusesNonsense) {
  EXPECT_EQ(to_text(parse_cursor("120.100").value()), "120.100");
  for (const char* text : {"", "1", "1.", ".1", "-1.0", "1.2.3", "99999999999999999999.0"}) {
    EXPECT_FALSE(parse_cursor(text)) << text;
  }
}

class Log : public InScratchFolder {
 protected:
  Segments segments() const { return Segments(folder + "/log"); }

  void write(Writer& writer, int kilobytes) {
    for (int count = 0; count < kilobytes; ++count) {
      const std::string line = fmt::format("{:1023}\n", written.size());
      ASSERT_TRUE(writer.append(Source::out, line, kNow));
      written += line;
    }
  }

  // What follows the cursor, with a ? for each byte that a gap stands for.
  std::string read(Cursor& cursor) const {
    std::string text;
    for (std::string frames; !(frames = read_frames(segments(), cursor).value()).empty();) {
      std::string_view rest = frames;
      while (const auto frame = take_frame(rest)) {
        const std::string bytes(frame->bytes);
        text += frame->source == Source::gap ? std::string(std::stoul(bytes.substr(bytes.find(':') + 1)), '?') : bytes;
      }
    }
    return text;
  }

  std::string written;
};

TEST_F(Log, IsReadWholeAcrossSegmentsByAReaderThatKeepsUp) {
  Writer writer(segments().folder(), kMegabyte);
  Cursor cursor;
  std::string seen = read(cursor);
  for (int round = 0; round < 100; ++round) {
    write(writer, 37);
    seen += read(cursor);
    cursor = parse_cursor(to_text(cursor)).value();
  }
  EXPECT_GT(segments().starts().size(), 1U);
  EXPECT_TRUE(seen == written);
  EXPECT_EQ(writer.output().value, std::ssize(written));
  EXPECT_EQ(segments().end(), cursor.position);
}

TEST_F(Log, WithinItsQuotaLosesNothing) {
  Writer writer(segments().folder(), kMegabyte);
  write(writer, 1000);
  Cursor cursor;
  EXPECT_TRUE(read(cursor) == written);
}

TEST_F(Log, PastItsQuotaKeepsItsStartAndEndAndCountsTheGap) {
  Writer writer(segments().folder(), kMegabyte);
  write(writer, 5000);
  Cursor cursor;
  const std::string seen = read(cursor);
  const std::size_t gap = seen.find('?');
  const std::size_t resumes = seen.rfind('?') + 1;
  ASSERT_EQ(seen.size(), written.size());
  EXPECT_TRUE(seen == std::string(written).replace(gap, resumes - gap, resumes - gap, '?'));
  for (const std::size_t kept : {gap, seen.size() - resumes}) EXPECT_NEAR(kept, 560 << 10, 100 << 10);
}

TEST_F(Log, HoldsBackAFrameThatIsHalfCopied) {
  Writer writer(segments().folder(), kMegabyte);
  write(writer, 2);
  const std::string whole = segments().read(0, 0, 4096).value();
  ASSERT_EQ(::truncate(segments().path(0).c_str(), 1500), 0);
  Cursor cursor;
  EXPECT_EQ(read(cursor), written.substr(0, 1024));

  ASSERT_TRUE(os::write_at(segments().open_for_writing(0).value(), "the copy", 1200, whole.substr(1200)));
  EXPECT_EQ(read(cursor), written.substr(1024));
}

TEST_F(Log, KeepsAFrameThatCouldNotBeWrittenUntilItCan) {
  ASSERT_TRUE(os::replace_file(segments().folder(), "a file in the folder's place"));
  Writer writer(segments().folder(), kMegabyte);
  EXPECT_FALSE(writer.append(Source::out, "one ", kNow));
  EXPECT_FALSE(writer.retry());
  ASSERT_TRUE(os::remove_tree(segments().folder()));
  EXPECT_TRUE(writer.retry());
  EXPECT_TRUE(writer.append(Source::err, "two", kNow));
  Cursor cursor;
  EXPECT_EQ(read(cursor), "one two");
}

TEST_F(Log, DropsOnlyWholeSegmentsThatWereCopiedAndNeverTheLast) {
  Writer writer(segments().folder(), kMegabyte);
  write(writer, 200);
  const std::vector<std::int64_t> starts = segments().starts();
  const std::int64_t end = segments().end();
  segments().drop_before(starts.at(2) - 1);
  EXPECT_EQ(segments().starts(), std::vector(starts.begin() + 1, starts.end()));
  segments().drop_before(end);
  EXPECT_EQ(segments().starts(), std::vector{starts.back()});
  EXPECT_EQ(segments().end(), end);
}

}  // namespace
}  // namespace inspan::logs
