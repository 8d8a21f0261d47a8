#pragma once

#include <dlfcn.h>

#include <string>

namespace memgauge::sensors {

/// A vendor's library, found at run time. It is never unloaded: its threads may outlive us.
class SharedLibrary {
 public:
  static SharedLibrary load(const std::string& path) {
    return SharedLibrary(::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL));
  }

  static SharedLibrary if_loaded(const std::string& path) {
    return SharedLibrary(::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD));
  }

  explicit operator bool() const { return handle_ != nullptr; }

  template <class Function>
  [[nodiscard]] Function* find(const char* symbol) const {
    return handle_ == nullptr ? nullptr : reinterpret_cast<Function*>(::dlsym(handle_, symbol));
  }

  /// Calls `symbol`, or returns `missing` if there is none.
  template <class Function, class Result, class... Arguments>
  Result call_or(Result missing, const char* symbol, Arguments... arguments) const {
    Function* const function = find<Function>(symbol);
    return function == nullptr ? missing : function(arguments...);
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace memgauge::sensors
