#include "cpython/scopes.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "cpython/frame_walker.hpp"
#include "cpython/notebook.hpp"
#include "cpython/python_frames.h"
#include "monitor/process.hpp"

namespace memgauge::cpython {
namespace {

using Activity = Scopes::Activity;

/// The exception, the one that was being handled when it was raised, and so on.
std::vector<nb::object> chain_of(nb::handle exception) {
  constexpr std::size_t longest_chain = 8;
  std::vector<nb::object> chain;
  for (nb::object error = nb::borrow(exception);
       chain.size() < longest_chain && error.is_valid() && PyExceptionInstance_Check(error.ptr());
       error = nb::steal(PyException_GetContext(error.ptr()))) {
    chain.push_back(error);
  }
  return chain;
}

/// Collects the variables of running threads and of an exception's traceback.
class ScopeReader {
 public:
  void read_thread(PyThreadState* thread, Activity activity) {
    activity_ = activity;
    memgauge_visit_running_scopes(thread, &visitor_);
  }

  void read_traceback(nb::handle exception, Activity activity) {
    const nb::object first = traceback_of(exception);
    std::vector<const PyTracebackObject*> entries;
    for (auto* at = reinterpret_cast<PyTracebackObject*>(first.ptr()); at != nullptr;
         at = at->tb_next) {
      entries.push_back(at);
    }
    std::ranges::reverse(entries);
    activity_ = activity;
    for (const PyTracebackObject* entry : entries) {
      if (!seen_.insert(entry->tb_frame).second) continue;
      const std::size_t known = scopes_.frames.size();
      memgauge_visit_finished_scope(entry->tb_frame, &visitor_);
      if (scopes_.frames.size() > known) {
        scopes_.frames.back().offset = entry->tb_lasti;
      } else if (activity == Activity::current) {
        handling_ = entry;
      }
    }
  }

  /// The failure has unwound every frame, so those that run now are not on its way.
  [[nodiscard]] bool has_unwound() const {
    return handling_ == nullptr &&
           std::ranges::count(scopes_.frames, Activity::current, &Scopes::Frame::activity) > 0;
  }

  void add_globals(PyObject* globals) {
    const auto is_it = [globals](const nb::object& known) { return known.ptr() == globals; };
    if (std::ranges::none_of(scopes_.globals, is_it))
      scopes_.globals.push_back(nb::borrow(globals));
  }

  Scopes finish() && {
    for (const nb::object& globals : scopes_.globals) {
      for (const auto [name, value] : nb::borrow<nb::dict>(globals)) {
        if (!nb::isinstance<nb::str>(name)) continue;
        std::string text = to_utf8(name.ptr());
        if (!text.starts_with("__") && !is_shells_variable(name, value))
          scopes_.users.emplace_back(std::move(text), nb::borrow(value));
      }
    }
    scopes_.excluded = scopes_.globals;
    return std::move(scopes_);
  }

 private:
  static void enter(PyCodeObject* code, int offset, PyObject* globals, void* context) {
    auto& self = *static_cast<ScopeReader*>(context);
    Scopes::Frame frame{nb::borrow(reinterpret_cast<PyObject*>(code)), nb::borrow(globals), offset,
                        self.activity_};
    SourceLine line = line_in(frame.code, offset);
    frame.is_users = monitor::current().inspections().is_users_file(line.file);
    frame.first = (frame.is_users ? self.scopes_.users : self.scopes_.libraries).size();
    if (self.handling_ != nullptr && frame.activity == Activity::current) {
      // Frames above the handler's are its work, and its own has moved on from the failure.
      if (code == memgauge_frame_code(self.handling_->tb_frame)) {
        frame.offset = std::exchange(self.handling_, nullptr)->tb_lasti;
      } else {
        frame.activity = Activity::beside;
      }
    }
    if (frame.is_users) {
      self.add_globals(globals);
      self.scopes_.running.push_back(std::move(line));
    }
    self.scopes_.frames.push_back(std::move(frame));
  }

  static void variable(PyObject* name, PyObject* value, void* context) {
    Scopes& scopes = static_cast<ScopeReader*>(context)->scopes_;
    Scopes::Frame& frame = scopes.frames.back();
    (frame.is_users ? scopes.users : scopes.libraries)
        .emplace_back(to_utf8(name), nb::borrow(value));
    ++frame.count;
  }

  static void operand(std::uintptr_t address, void* context) {
    Scopes& scopes = static_cast<ScopeReader*>(context)->scopes_;
    Scopes::Operand& added = scopes.operands.emplace_back();
    added.address = address;
    if (scopes.frames.back().is_users) added.line = scopes.running.size() - 1;
  }

  Scopes scopes_;
  Activity activity_{};
  std::unordered_set<const PyFrameObject*> seen_;
  /// The entry of the failure's traceback whose frame is still running.
  const PyTracebackObject* handling_ = nullptr;
  MemgaugeScopeVisitor visitor_{enter, variable, operand, this};
};

}  // namespace

SourceLine line_in(nb::handle code, int offset) {
  auto* const it = reinterpret_cast<PyCodeObject*>(code.ptr());
  return {to_utf8(it->co_filename),
          static_cast<std::uint32_t>(std::max(PyCode_Addr2Line(it, offset), 0)), ""};
}

nb::object traceback_of(nb::handle exception) {
  // After `error.__traceback__ = None`, it is None and not null.
  const nb::object traceback = nb::steal(PyException_GetTraceback(exception.ptr()));
  return traceback.is_valid() && PyTraceBack_Check(traceback.ptr()) ? traceback : nb::object();
}

nb::object find_out_of_memory_error(nb::handle exception) {
  for (nb::object& error : chain_of(exception)) {
    if (std::string_view(Py_TYPE(error.ptr())->tp_name).ends_with("OutOfMemoryError"))
      return std::move(error);
  }
  return {};
}

Scopes read_scopes(nb::handle exception, nb::handle failure) {
  ScopeReader reader;
  if (failure.is_valid()) reader.read_traceback(failure, Activity::current);
  std::vector<nb::object> caught;
  bool is_before_failure = !failure.is_valid();
  for (const nb::object& error : chain_of(exception)) {
    if (error.is(failure)) {
      is_before_failure = true;
      continue;
    }
    reader.read_traceback(error, is_before_failure ? Activity::abandoned : Activity::beside);
    if (is_before_failure) caught.push_back(error);
  }
  PyThreadState* const own = PyThreadState_Get();
  reader.read_thread(own, reader.has_unwound() ? Activity::beside : Activity::current);
  for (PyThreadState* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
       thread != nullptr; thread = PyThreadState_Next(thread)) {
    if (thread != own) reader.read_thread(thread, Activity::beside);
  }
  PyObject* const main = PyDict_GetItemString(PyImport_GetModuleDict(), "__main__");
  if (main != nullptr && PyModule_Check(main)) reader.add_globals(PyModule_GetDict(main));
  Scopes scopes = std::move(reader).finish();
  scopes.caught = std::move(caught);
  add_what_interpreter_keeps(scopes, chain_of(exception));
  return scopes;
}

}  // namespace memgauge::cpython
