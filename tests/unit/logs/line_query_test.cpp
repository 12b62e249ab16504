// Seeking in a log, and queries for its lines, beside a plain model of what was written.
#include "protocol/logs/line_query.h"

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <tuple>
#include <utility>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace inspan::logs {
namespace {

using testing::ElementsAre;
using Texts = std::vector<std::string>;

// A log in memory, which counts the bytes that are read from it. Each frame is a millisecond later than the last.
struct WrittenLog {
  void write(std::string_view bytes, Source source = Source::out) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), kMaxFramePayload))) {
      if (segments.empty() || std::ssize(segments.rbegin()->second) >= segment_size) segments[length];
      const std::string_view payload = bytes.substr(0, kMaxFramePayload);
      append_frame(segments.rbegin()->second, {std::ssize(output), now += Duration(1), source, payload});
      length += static_cast<std::int64_t>(kFrameHeaderSize + payload.size());
      output += payload;
    }
  }

  std::int64_t segment_size = 1 << 20;
  std::map<std::int64_t, std::string> segments;
  std::int64_t length = 0;
  std::string output;
  Time now;
  bool has_ended = true;
  std::size_t bytes_read = 0;
};

class LogInMemory : public ReadableLog {
 public:
  explicit LogInMemory(WrittenLog& log) : log_(&log) {}

  Result<std::vector<std::int64_t>> segment_starts() const override {
    std::vector<std::int64_t> starts;
    starts.reserve(log_->segments.size());
    for (const auto& segment : log_->segments) starts.push_back(segment.first);
    return starts;
  }
  Result<std::int64_t> length() const override { return log_->length; }
  Result<std::string> read(std::int64_t start, std::int64_t position, std::size_t max_bytes) const override {
    const std::string& segment = log_->segments.at(start);
    std::string bytes = segment.substr(std::min(position - start, std::ssize(segment)), max_bytes);
    log_->bytes_read += bytes.size();
    return bytes;
  }

 private:
  WrittenLog* log_;
};

// Pages through a query as a client does, and gives the server time for only one step of each page.
struct Pager {
  std::vector<Line> lines(std::vector<WrittenLog*> logs) {
    const LineSources sources{[&](int job) -> Result<JobLog> {
                                return JobLog{std::make_unique<LogInMemory>(*logs[job]), logs[job]->has_ended, "quota",
                                              [](std::int64_t /*unused*/) { return std::string(); }};
                              },
                              [] { return true; }, Time(std::chrono::hours(1))};
    std::vector<Line> all;
    for (bool has_more = true; has_more;) {
      std::vector<JobCursor> cursors = cursor.empty()
                                           ? std::vector<JobCursor>(logs.size())
                                           : parse_job_cursors(cursor, static_cast<int>(logs.size())).value();
      const LinePage page = read_lines(query, sources, cursors).value();
      all.insert(all.end(), page.lines.begin(), page.lines.end());
      cursor = to_text(cursors);
      has_more = page.has_more;
    }
    return all;
  }

  Texts texts(WrittenLog& log) {
    Texts found;
    for (const Line& line : lines({&log})) found.push_back(line.text);
    return found;
  }

  LineQuery query;
  std::string cursor;
};

Texts selected(WrittenLog& log, LineQuery query) {
  query.limit = 1000;
  return Pager{std::move(query)}.texts(log);
}

Matcher text(const std::string& wanted) {
  return Matcher::of_text(wanted, false);
}

std::string repeated(std::string_view piece, int count) {
  std::string all;
  while (count-- > 0) all += piece;
  return all;
}

TEST(LineQuery, AgreesWithAModelForRandomWritesToBothStreams) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    WrittenLog log{.segment_size = 1000 << (seed % 12)};
    std::array<Line, 2> open;
    std::vector<Line> model;
    const auto end_line = [&](Line& line) { model.push_back(std::exchange(line, {})); };
    const std::size_t longest_write = 2U << (seed % 10);
    for (int writes = 0; writes < 2500; ++writes) {
      const std::size_t stream = random() % 4 / 3;
      std::string bytes(1 + (random() % longest_write), ' ');
      Line& line = open.at(stream);
      for (std::size_t i = 0; i < bytes.size(); ++i) {
        const std::size_t draw = random() % 60;
        bytes[i] = std::string_view("\n\rab\xff")[draw < 2 ? draw : 2 + (draw % 3)];
        if (line.text.ends_with('\r') && bytes[i] != '\n') end_line(line);
        if (line.text.empty()) line.offset = std::ssize(log.output) + static_cast<std::int64_t>(i);
        line.text += bytes[i];
        if (bytes[i] == '\n') end_line(line);
      }
      log.write(bytes, stream == 0 ? Source::out : Source::err);
    }
    // Whatever the streams have left open, these writes end it.
    for (const Source source : {Source::out, Source::err}) {
      Line& line = open.at(source == Source::out ? 0 : 1);
      if (line.text.empty()) line.offset = std::ssize(log.output);
      line.text += '\n';
      end_line(line);
      log.write("\n", source);
    }

    const auto check = [&](LineQuery query, const std::vector<Line>& expected) {
      query.limit = 50 + (random() % 3000);
      const std::vector<Line> lines = Pager{query}.lines({&log});
      ASSERT_EQ(lines.size(), expected.size());
      for (std::size_t i = 0; i < lines.size(); ++i)
        ASSERT_EQ(std::tie(lines[i].offset, lines[i].text), std::tie(expected[i].offset, expected[i].text)) << i;
    };
    check({}, model);
    const std::string wanted = std::string("abaabbab").substr(0, 1 + (seed % 8));
    std::erase_if(model, [&](const Line& line) { return line.text.find(wanted) == std::string::npos; });
    check({.matcher = text(wanted)}, model);
    const auto tail = static_cast<std::int64_t>(random() % (model.size() + 10));
    model.erase(model.begin(), model.end() - std::min(tail, std::ssize(model)));
    check({.matcher = text(wanted), .tail = tail}, model);
  }
}

TEST(LineQuery, ATailReadsNoMoreOfALargeLogThanOfOneOfAMegabyte) {
  for (const std::string_view line : {"a line\n", "no ending", "a drawing\r"}) {
    const auto cost = [&](int megabytes) {
      WrittenLog log{.segment_size = 16 << 20};
      log.write(repeated(repeated(line, 1000), megabytes * 150));
      EXPECT_FALSE(selected(log, {.tail = 1}).empty());
      return log.bytes_read;
    };
    EXPECT_LT(cost(30), 2 * cost(1)) << line;
  }
}

TEST(LineQuery, ATailCountsAProgressBarAsOneLine) {
  WrittenLog log;
  log.write("first\nsecond\n" + repeated("\r50%", 3000) + "\nlast");
  const Texts lines = selected(log, {.tail = 3});
  EXPECT_EQ(lines.front(), "second\n");
  EXPECT_THAT(selected(log, {.tail = 1}), ElementsAre("last"));
  EXPECT_THAT(selected(log, {.tail = 0}), ElementsAre());
}

TEST(LineQuery, FindsAMatchWhereverALongLineIsCutAndSplitsNoCharacter) {
  for (std::size_t before = (2 * kMaxFramePayload) - 12; before < (2 * kMaxFramePayload) + 4; ++before) {
    WrittenLog log;
    log.write(std::string(before, 'x') + "needle" + std::string(500'000, 'x'));
    const std::vector<Line> lines = Pager{{.matcher = text("needle")}}.lines({&log});
    ASSERT_EQ(lines.size(), 1) << before;
    EXPECT_EQ(lines[0].match, before);
    EXPECT_THAT(lines[0].text, testing::HasSubstr("needle"));
  }
  WrittenLog log;
  log.write(repeated("€", 300'000));
  std::size_t total = 0;
  for (const std::string& piece : selected(log, {})) {
    EXPECT_EQ(piece.size() % 3, 0);
    total += piece.size();
  }
  EXPECT_EQ(total, log.output.size());
}

TEST(LineQuery, ASilentStreamsUnfinishedLineDoesNotHoldTheCursorBack) {
  WrittenLog log{.has_ended = false};
  log.write("prompt", Source::err);
  log.write(repeated("line\n", 1'000'000));
  Pager pager{{.matcher = text("absent"), .follow = true}};
  EXPECT_THAT(pager.texts(log), ElementsAre());
  log.bytes_read = 0;
  EXPECT_THAT(pager.texts(log), ElementsAre());
  EXPECT_EQ(log.bytes_read, 0);
}

TEST(LineQuery, FollowingHoldsBackAnUnfinishedLineUnlessPartsAreWanted) {
  WrittenLog log{.has_ended = false};
  Pager whole{{.follow = true}};
  Pager partial{{.follow = true, .partial = true}};
  log.write("one\ntw");
  log.write("warning\n", Source::err);
  EXPECT_THAT(whole.texts(log), ElementsAre("one\n", "warning\n"));
  EXPECT_THAT(partial.texts(log), ElementsAre("one\n", "warning\n", "tw"));
  log.write("o\nthree");
  log.has_ended = true;
  EXPECT_THAT(whole.texts(log), ElementsAre("two\n", "three"));
  EXPECT_THAT(partial.texts(log), ElementsAre("o\n", "three"));
}

TEST(LineQuery, SinceBeginsWithAWholeLineAndCombinesWithATail) {
  WrittenLog log;
  for (int number = 0; number < 100'000; ++number) {
    log.write(fmt::format("{} is", number));
    log.write(" whole\n");
  }
  const Time since = log.now - Duration(2);
  EXPECT_THAT(selected(log, {.since = since}), ElementsAre("99998 is whole\n", "99999 is whole\n"));
  EXPECT_EQ(selected(log, {.since = since, .tail = 5}).size(), 2);
  EXPECT_EQ(selected(log, {.since = since, .tail = 1}).size(), 1);
  EXPECT_THAT(selected(log, {.since = log.now + Duration(1)}), ElementsAre());
}

TEST(LineQuery, EverySearchTellsOfAGapAndJoinsNoLineAcrossIt) {
  WrittenLog log{.segment_size = 1};
  for (const char* bytes : {"hit 1\nhi", "dropped", "t 2\nhit 3\n"}) log.write(bytes);
  log.segments.erase(std::next(log.segments.begin()));
  const std::string note = "[inspan: 7 bytes of output are missing here: quota]\n";
  EXPECT_THAT(selected(log, {}), ElementsAre("hit 1\n", "hi", note, "t 2\n", "hit 3\n"));
  EXPECT_THAT(Pager{{.matcher = text("hit")}}.texts(log), ElementsAre("hit 1\n", note, "hit 3\n"));
  EXPECT_THAT(selected(log, {.matcher = text("absent"), .tail = 1}), ElementsAre(note));
  EXPECT_THAT(selected(log, {.tail = 1}), ElementsAre("hit 3\n"));
}

TEST(LineQuery, MergesJobsByTimeWithATailForEach) {
  std::array<WrittenLog, 3> logs;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must be repeatable
  std::vector<int> order;
  for (int number = 0; number < 3000; ++number) {
    WrittenLog& log = logs.at(order.emplace_back(random() % logs.size()));
    log.now = Time(Duration(number));
    log.write(std::string(1000, 'x') + "\n");
  }
  const auto jobs_of = [&](LineQuery query) {
    std::vector<int> jobs;
    for (const Line& line : Pager{std::move(query)}.lines({logs.data(), &logs[1], &logs[2]})) jobs.push_back(line.job);
    return jobs;
  };
  EXPECT_EQ(jobs_of({.limit = 100}), order);
  EXPECT_THAT(jobs_of({.tail = 2}), testing::UnorderedElementsAre(0, 0, 1, 1, 2, 2));
}

TEST(LineQuery, RefusesACursorOfAnotherShape) {
  const std::string good = to_text(std::vector<JobCursor>(2));
  EXPECT_TRUE(parse_job_cursors(good, 2));
  for (const std::string& bad : {std::string(), good + "0.", "9" + good.substr(1), "-1" + good.substr(1), good + good})
    EXPECT_FALSE(parse_job_cursors(bad, 2)) << bad;
}

TEST(Reader, ReadsAnyRangeOfOutputThatItselfHoldsFrames) {
  WrittenLog inner{.segment_size = 8 << 20};
  for (int number = 0; number < 60'000; ++number) inner.write(std::string(20, 'x'));
  WrittenLog log{.segment_size = 2 << 20};
  log.write(repeated(inner.segments.at(0), 3));
  const LogInMemory stored(log);
  const Reader reader = Reader::open(stored).value();
  EXPECT_EQ(reader.output_before().value(), log.output.size());
  for (std::size_t offset = 0; offset < log.output.size(); offset += 300'007) {
    const OutputRange range = reader.read_output(static_cast<std::int64_t>(offset), 100'000).value();
    EXPECT_EQ(range.offset, offset);
    EXPECT_TRUE(range.bytes == log.output.substr(offset, 100'000)) << offset;
  }
}

TEST(Matcher, FindsWhatTheStandardLibraryFindsWhateverTheBytesAreCommon) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must be repeatable
  std::string bytes(200'000, ' ');
  for (char& byte : bytes) byte = static_cast<char>('a' + (random() % 3));
  for (const std::string wanted : {"c", "abcabcabca", "aaaaaaaaz", "zaaaaaaaa"}) {
    SubstringFinder finder(wanted);
    for (std::size_t from = 0; from != std::string::npos && from < bytes.size();) {
      const std::size_t found = finder.find(bytes, from);
      ASSERT_EQ(found, bytes.find(wanted, from)) << wanted;
      from = found == std::string::npos ? found : found + 1;
    }
  }
  EXPECT_EQ(Matcher::of_text("NcCl [", true).find_in("a nCCL [ warning"), 2);
  EXPECT_FALSE(Matcher::of_text("[", true).find_in("{"));
}

TEST(Matcher, TellsErrorsFromMeasurementsAndNames) {
  Matcher errors = Matcher::of_errors();
  for (const char* line : {"[rank3]: Traceback (most recent call last):\n", "KeyError: 3\n", "a.c:1: error: no x\n",
                           "12:00 ERROR the loader died\n", "bash: line 1: pyhton: command not found\n"})
    EXPECT_TRUE(errors.find_in(line)) << line;
  for (const char* line : {"validation error: 0.13\n", "Test Error: \n", "mean_error: nan\n", "ERRORS=0 ON_ERROR=1\n"})
    EXPECT_FALSE(errors.find_in(line)) << line;
}

}  // namespace
}  // namespace inspan::logs
