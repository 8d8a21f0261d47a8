#include <cxxabi.h>

#include <cerrno>
#include <cstdlib>
#include <exception>
#include <memory>

#include "memgauge/memgauge.hpp"
#include "model/error_text.hpp"
#include "model/metadata.hpp"
#include "monitor/process.hpp"
#include "system/warning.hpp"

namespace memgauge {
namespace {

std::terminate_handler next_handler = nullptr;

std::string current_message() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "";
  }
}

/// An exception that nobody catches ends in `abort`, which runs no exit handler.
[[noreturn]] void end_recordings() {
  if (const std::type_info* const type = abi::__cxa_current_exception_type()) {
    const std::unique_ptr<char, void (*)(void*)> plain(
        abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr), std::free);
    const std::string name = plain ? plain.get() : type->name();
    const ErrorText error{{name}, current_message()};
    recorder::MetadataList metadata = metadata_of_error({&error, 1});
    metadata.emplace_back(metadata::exception, name);
    monitor::current().recordings().stop_all(metadata);
  }
  next_handler();
  std::abort();
}

}  // namespace
}  // namespace memgauge

/// Called by libmemgauge_preload.so, before `main`.
extern "C" void memgauge_join_run(const char* folder) noexcept {
  using namespace memgauge;
  try {
    attach();
    monitor::current().set_metadata("", metadata::program, program_invocation_short_name);
    monitor::current().recordings().join(folder);
    next_handler = std::set_terminate(end_recordings);
  } catch (const std::exception& error) {
    system::warn_once("native", error.what());
  }
}
