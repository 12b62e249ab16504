#include "base/os/log.h"

#include <cerrno>
#include <memory>

#define SPDLOG_FMT_EXTERNAL
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/os/log_rotation.h"
#include "base/text/text.h"

namespace inspan::log {

void write(Level level, const std::string& message) {
  static spdlog::logger logger = [] {
    spdlog::logger made(program_invocation_short_name, std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%d %T %n %l: %v");
    return made;
  }();
  rotate_if_large();
  logger.log(level == Level::info ? spdlog::level::info : spdlog::level::warn, printable(message));
}

}  // namespace inspan::log
