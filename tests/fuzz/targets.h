// What is fuzzed. Each target takes any bytes, and must neither crash nor break a check of its own.
#pragma once

#include <string_view>

namespace inspan::fuzz {

void configuration(std::string_view bytes);
void imported(std::string_view bytes);
void table(std::string_view bytes);
void pod(std::string_view bytes);

void words(std::string_view bytes);
void http(std::string_view bytes);
void frames(std::string_view bytes);

// Call `prepare_sftp` once, while the process has only one thread.
void prepare_sftp();
void sftp(std::string_view bytes);

void from_agent(std::string_view bytes);
void from_server(std::string_view bytes);

}  // namespace inspan::fuzz
