#include "base/text/masking.h"

#include <algorithm>
#include <random>

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace inspan {
namespace {

const std::string kDigits = "0123456789abcdef0123456789abcdef01234567";

std::string in_pieces(const SecretMatcher& secrets, std::string_view text, std::size_t size) {
  MaskedStream stream(secrets);
  std::string out;
  for (std::size_t at = 0; at < text.size(); at += size) out += stream.add(text.substr(at, size));
  out += stream.finish();
  return out;
}

TEST(Masking, TokensOfEveryKindLoseTheirDigitsWhereverTheyStand) {
  for (const std::string kind : {"user", "join", "node", "metrics", "ticket", "kubernetes"}) {
    const std::string start = "inspan_" + kind + "_";
    const std::string text = fmt::format("['--token', '{0}{1}_{1}'] x{0}{1}", start, kDigits);
    const std::string wanted = fmt::format("['--token', '{0}***'] x{0}***", start);
    EXPECT_EQ(without_tokens(text), wanted);
    for (std::size_t size = 1; size < 70; ++size) EXPECT_EQ(in_pieces(SecretMatcher({}), text, size), wanted);
  }
}

TEST(Masking, NamesThatOnlyBeginLikeATokenStay) {
  const std::string text = "inspan_node_gpus 8\ninspan_node_dead_bad inspan_user_ inspan_node_add";
  EXPECT_EQ(without_tokens(text), text);
  EXPECT_EQ(without_tokens(""), "");
}

TEST(Masking, ShortValuesAreLeftAndEachLineOfAValueIsMasked) {
  const SecretMatcher secrets({"1", "true", "", " \n", "hunter2\n", "first line\n  second line\n", "ann\npw1"});
  EXPECT_EQ(secrets.masked("1 true hunter2."), "1 true ***.");
  EXPECT_EQ(secrets.masked("[0] first line\r\n[0]   second line\r\n"), "[0] ***\r\n[0]   ***\r\n");
  EXPECT_EQ(secrets.masked("ann has ann\npw1\n"), "ann has ***\n");
}

TEST(Masking, OnlyWhatMayStartASecretIsHeldAndAPauseShowsLittleOfIt) {
  const SecretMatcher secrets({"hunter2hunter3"});
  MaskedStream stream(secrets);
  EXPECT_EQ(stream.add("\r 50%|##   | ann@inspan"), "\r 50%|##   | ann@inspan");
  EXPECT_EQ(stream.add(" epoch"), " epoc");
  EXPECT_EQ(stream.on_pause(), "h");
  EXPECT_EQ(stream.add("unter2"), "");
  EXPECT_EQ(stream.on_pause(), "un");
  EXPECT_EQ(stream.on_pause(), "");
  EXPECT_FALSE(stream.has_masked());
  EXPECT_EQ(stream.add("hunter3"), "***");
  EXPECT_TRUE(stream.has_masked());
  EXPECT_EQ(stream.add(" hunter2hun"), " ");
  EXPECT_EQ(stream.finish(), "***");
}

// Two letters make secrets that overlap and contain each other.
TEST(Masking, AnyCutIntoPiecesGivesWhatAPlainSearchDoes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run must be the same
  const auto word = [&](std::size_t size, unsigned letters) {
    std::string text;
    while (text.size() < size) text += static_cast<char>('a' + random() % letters);
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const unsigned letters = round % 2 == 0 ? 2 : 5;
    std::vector<std::string> values(1 + random() % 4);
    for (std::string& value : values) value = word(kMinSecretLength + random() % 5, letters);
    std::string text;
    for (int part = 0; part < 8; ++part)
      text += word(random() % 20, letters) + values[random() % values.size()].substr(0, 4 + random() % 8);
    text += "\n";

    std::string wanted;
    std::size_t hidden_to = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
      const bool was_hidden = at < hidden_to;
      for (const std::string& value : values) {
        if (text.compare(at, value.size(), value) == 0) hidden_to = std::max(hidden_to, at + value.size());
      }
      if (!was_hidden) wanted += at < hidden_to ? std::string(kMask) : text.substr(at, 1);
    }
    const SecretMatcher secrets(values);
    ASSERT_EQ(secrets.masked(text), wanted) << text;
    ASSERT_EQ(in_pieces(secrets, text, 1 + random() % 30), wanted) << text;
  }
}

}  // namespace
}  // namespace inspan
