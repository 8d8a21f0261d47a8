#include "system/output_file.hpp"

#include <cerrno>
#include <system_error>
#include <utility>

#include "memgauge/error.hpp"
#include "model/text.hpp"
#include "system/own_output.hpp"

#include "system/system.hpp"

namespace memgauge::system {

namespace fs = std::filesystem;

OutputFile::OutputFile(fs::path path, bool may_replace) : path_(std::move(path)) {
  const OwnOutput own;
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (path_ == "-") {
    stream_ = stdout;
  } else if (fs::exists(status) && !fs::is_regular_file(status)) {
    stream_ = std::fopen(path_.string().c_str(), "wb");
  } else {
    if (fs::exists(status) && !may_replace) {
      throw Error(in_quotes(path_.string()) +
                  " already exists; choose another name or add --force");
    }
    if (fs::is_symlink(path_, ignored)) path_ = fs::weakly_canonical(path_, ignored);
    for (int attempt = 0; stream_ == nullptr && (attempt == 0 || errno == EEXIST); ++attempt) {
      draft_ =
          path_.parent_path() / (".memgauge-" + std::to_string(system::process_id() + attempt));
      stream_ = std::fopen(draft_.string().c_str(), "wbx");
    }
  }
  if (stream_ == nullptr) fail(errno);
}

OutputFile::~OutputFile() {
  const OwnOutput own;
  close();
  std::error_code ignored;
  if (!draft_.empty()) fs::remove(draft_, ignored);
}

void OutputFile::fail(int error) const {
  if (error == EPIPE) throw std::system_error(error, std::generic_category());
  throw Error("cannot write " + in_quotes(path_.string()) + ": " + describe_errno(error));
}

void OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) fail(errno);
}

bool OutputFile::close() {
  std::FILE* const stream = std::exchange(stream_, nullptr);
  return stream == nullptr || (stream == stdout ? std::fflush(stream) : std::fclose(stream)) == 0;
}

void OutputFile::commit() {
  const OwnOutput own;
  if (!close()) fail(errno);
  std::error_code error;
  if (!draft_.empty()) fs::rename(draft_, path_, error);
  if (error) fail(error.value());
  draft_.clear();
}

}  // namespace memgauge::system
