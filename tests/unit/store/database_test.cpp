// Format versions, migrations and transactions, and the times that records hold.
#include "server/store/database.h"

#include <gmock/gmock.h>

#include "base/json/time.h"
#include "unit/stores.h"

namespace inspan::store {
namespace {

using testing::HasSubstr;

constexpr std::string_view kFirst = "CREATE TABLE runs (name TEXT); INSERT INTO runs VALUES ('kept')";
constexpr std::string_view kSecond = "ALTER TABLE runs ADD COLUMN priority INTEGER DEFAULT 7";
constexpr std::string_view kFailing = "DELETE FROM runs; INSERT INTO no_such_table VALUES (1)";

class Migration : public testing::Test {
 protected:
  Result<Database> open(const std::vector<std::string_view>& scripts, std::int32_t application = 1) const {
    return store.open({"test", application, scripts}, OpenMode::write);
  }
  std::string path() const { return store.folder() + "/test.db"; }

  ScratchStore store;
};

TEST_F(Migration, RunsEachScriptOnceAndKeepsTheRows) {
  ASSERT_TRUE(open({kFirst}));
  ASSERT_TRUE(open({kFirst, kSecond}));
  Database db = open({kFirst, kSecond}).value();
  EXPECT_EQ(db.texts("SELECT name || priority FROM runs").value(), std::vector<std::string>{"kept7"});
}

TEST_F(Migration, ThatFailsIsUndoneWithThoseBeforeIt) {
  ASSERT_TRUE(open({kFirst}));
  const auto failed = open({kFirst, kSecond, kFailing});
  ASSERT_FALSE(failed);
  EXPECT_THAT(failed.error().message, HasSubstr("no_such_table"));
  Database db = open({kFirst}).value();
  EXPECT_EQ(db.text("SELECT name FROM runs").value(), "kept");
  EXPECT_FALSE(db.number("SELECT priority FROM runs"));
}

TEST_F(Migration, LeavesANewerStoreAsItIs) {
  ASSERT_TRUE(open({kFirst, kSecond}));
  const auto before = os::read_file(path()).value_or("");
  EXPECT_EQ(open({kFirst}).error().kind, ErrorKind::damaged);
  EXPECT_TRUE(os::read_file(path()).value_or("") == before);
  EXPECT_EQ(open({kFirst, kSecond}).value().number("SELECT priority FROM runs").value(), 7);
}

TEST(Sqlite, LeavesAnotherProgramsFileAsItIs) {
  const ScratchStore store(true);
  const std::vector scripts{kFirst, kFailing};
  const Format theirs{"test", 1, std::span(scripts).first(1)};
  ASSERT_TRUE(store.open(theirs, OpenMode::write));
  const std::string before = os::read_file(store.path_of(theirs)).value();
  EXPECT_EQ(store.open({"test", 2, scripts}, OpenMode::write).error().kind, ErrorKind::damaged);
  EXPECT_TRUE(os::read_file(store.path_of(theirs)).value() == before);
}

using Text = Migration;

TEST_F(Text, ComesBackAndIsFoundWhateverItsBytes) {
  Database db = open({kFirst}).value();
  for (const std::string& text :
       std::vector<std::string>{"", "é ?1 $1 '", std::string("a\0b", 3), "\xff\xfe", "\x01", "\001FFFE"}) {
    ASSERT_TRUE(db.run("INSERT INTO runs VALUES (?)", {text}));
    EXPECT_EQ(db.texts("SELECT name FROM runs WHERE name = ?", {text}).value(), std::vector{text});
  }
}

using Transaction = Migration;

TEST_F(Transaction, ThatFailsIsUndone) {
  Database db = open({kFirst}).value();
  EXPECT_FALSE(db.transaction([&]() -> Result<> {
    INSPAN_CHECK(db.run("DELETE FROM runs"));
    return fail(ErrorKind::failed, "no");
  }));
  EXPECT_EQ(db.number("SELECT count(*) FROM runs").value(), 1);
}

TEST_F(Transaction, OfAReaderSeesOneMoment) {
  Database writer = open({kFirst}).value();
  Database reader = store.open({"test"}, OpenMode::read).value();
  ASSERT_TRUE(reader.transaction([&] {
    EXPECT_EQ(reader.number("SELECT count(*) FROM runs").value(), 1);
    EXPECT_TRUE(writer.run("DELETE FROM runs"));
    EXPECT_EQ(reader.number("SELECT count(*) FROM runs").value(), 1);
    return Result<>();
  }));
  EXPECT_EQ(reader.number("SELECT count(*) FROM runs").value(), 0);
}

TEST_F(Transaction, WithAFailedStatementIsUndoneAndTheNextOneWorks) {
  Database db = open({kFirst}).value();
  EXPECT_FALSE(db.transaction(
      [&] { return db.run("DELETE FROM runs").and_then([&] { return db.run("DELETE FROM no_such_table"); }); }));
  EXPECT_EQ(db.number("SELECT count(*) FROM runs").value(), 1);
}

TEST(JsonTime, IsWrittenInUtcWithMillisecondsAndReadsBack) {
  for (const auto& [milliseconds, text] : {std::pair<std::int64_t, std::string>{0, "1970-01-01T00:00:00.000Z"},
                                           {-1, "1969-12-31T23:59:59.999Z"},
                                           {1709210096007, "2024-02-29T12:34:56.007Z"},
                                           {4102444800000, "2100-01-01T00:00:00.000Z"}}) {
    EXPECT_EQ(json::format_time(Time(Duration(milliseconds))), text);
    EXPECT_EQ(json::parse_time(text), Time(Duration(milliseconds)));
  }
}

TEST(JsonTime, TakesAnyZoneAndPrecision) {
  EXPECT_EQ(json::parse_time("1970-01-01T05:30:01+05:30"), Time(Duration(1000)));
  EXPECT_EQ(json::parse_time("1969-12-31T16:00:00.5-08:00"), Time(Duration(500)));
  EXPECT_EQ(json::parse_time("1970-01-01T00:00:00.123456789Z"), Time(Duration(123)));
}

TEST(JsonTime, RefusesWhatIsNotOneMoment) {
  for (const char* text : {"", "2024-02-29", "2024-02-29T12:34:56", "2024-13-01T00:00:00Z", "2024-02-29T12:34:56Zx",
                           "9999-12-31T23:59:59-12:00", "0000-01-01T00:00:00+01:00"}) {
    EXPECT_EQ(json::parse_time(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace inspan::store
