#pragma once

#include <string>

#include "system/system.hpp"

namespace memgauge::sensors {

/// A vendor's library, found at run time. It is never unloaded: its threads may outlive us.
class SharedLibrary {
 public:
  SharedLibrary() = default;
  static SharedLibrary load(const std::string& path) {
    return SharedLibrary(system::open_library(path.c_str(), false));
  }

  static SharedLibrary if_loaded(const std::string& path) {
    return SharedLibrary(system::open_library(path.c_str(), true));
  }

  explicit operator bool() const { return handle_ != nullptr; }

  template <class Function>
  [[nodiscard]] Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(system::find_symbol(handle_, symbol));
  }

  /// Calls `symbol`, or returns `missing` if there is none.
  template <class Function, class Result, class... Arguments>
  Result call_or(Result missing, const char* symbol, Arguments... arguments) const {
    Function* const function = find<Function>(symbol);
    return function == nullptr ? missing : function(arguments...);
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_ = nullptr;
};

}  // namespace memgauge::sensors
