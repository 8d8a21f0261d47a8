#include "formats/output_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "formats/own_output.hpp"
#include "memgauge/error.hpp"
#include "model/size.hpp"
#include "model/text.hpp"

namespace memgauge::formats {

namespace fs = std::filesystem;

OutputFile::OutputFile(fs::path path, bool may_replace) : path_(std::move(path)) {
  const OwnOutput own;
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (path_ == "-") {
    descriptor_ = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  } else if (fs::exists(status) && !fs::is_regular_file(status)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (fs::exists(status) && !may_replace) {
      throw Error(in_quotes(path_.string()) +
                  " already exists; choose another name or add --force");
    }
    if (fs::is_symlink(path_, ignored)) path_ = fs::weakly_canonical(path_, ignored);
    for (int attempt = 0; descriptor_ < 0 && (attempt == 0 || errno == EEXIST); ++attempt) {
      draft_ = path_.parent_path() / (".memgauge-" + std::to_string(::getpid() + attempt));
      descriptor_ = ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
  }
  if (descriptor_ < 0) fail(errno);
}

OutputFile::~OutputFile() {
  const OwnOutput own;
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

void OutputFile::fail(int error) const {
  if (error == EPIPE) throw std::system_error(error, std::generic_category());
  throw Error("cannot write " + in_quotes(path_.string()) + ": " + describe_errno(error));
}

void OutputFile::write(std::string_view bytes) {
  waiting_ += bytes;
  if (waiting_.size() >= 256 * kib) flush();
}

void OutputFile::flush() {
  for (std::string_view rest = waiting_; !rest.empty();) {
    const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) fail(errno);
    if (written > 0) rest.remove_prefix(static_cast<std::size_t>(written));
  }
  waiting_.clear();
}

void OutputFile::commit() {
  flush();
  const OwnOutput own;
  if (::close(std::exchange(descriptor_, -1)) != 0) fail(errno);
  if (!draft_.empty() && ::rename(draft_.c_str(), path_.c_str()) != 0) fail(errno);
  draft_.clear();
}

}  // namespace memgauge::formats
