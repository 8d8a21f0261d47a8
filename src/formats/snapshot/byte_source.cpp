#include "formats/snapshot/byte_source.hpp"

#include <cerrno>
#include <fstream>
#include <memory>

#include "memgauge/error.hpp"
#include "model/text.hpp"

#include "system/system.hpp"

namespace memgauge::formats {
namespace {

/// The system's zlib, loaded only when it is needed: the core lives in other people's processes.
ByteSource open_gzipped(const std::filesystem::path& file) {
  const std::string name = in_quotes(file.string());
  void* const zlib = system::open_library("libz.so.1", false);
  if (zlib == nullptr) throw Error(name + " is gzipped and there is no libz.so.1; unpack it first");
  auto* const open =
      reinterpret_cast<void* (*)(const char*, const char*)>(system::find_symbol(zlib, "gzopen"));
  auto* const read =
      reinterpret_cast<int (*)(void*, void*, unsigned)>(system::find_symbol(zlib, "gzread"));
  auto* const close = reinterpret_cast<int (*)(void*)>(system::find_symbol(zlib, "gzclose"));
  void* const opened = open(file.string().c_str(), "rbe");
  if (opened == nullptr) throw Error("cannot read " + name + ": " + describe_errno(errno));
  return [stream = std::shared_ptr<void>(opened, close), read](char* buffer, std::size_t size) {
    const int count = read(stream.get(), buffer, static_cast<unsigned>(size));
    if (count < 0) throw Error("is a damaged gzip file");
    return static_cast<std::size_t>(count);
  };
}

}  // namespace

ByteSource open_unpacked(const std::filesystem::path& file) {
  const auto in = std::make_shared<std::ifstream>(file, std::ios::binary);
  if (!*in) throw Error("cannot read " + in_quotes(file.string()) + ": " + describe_errno(errno));
  if (in->peek() == 0x1f) return open_gzipped(file);
  return [in](char* buffer, std::size_t size) {
    in->read(buffer, static_cast<std::streamsize>(size));
    return static_cast<std::size_t>(in->gcount());
  };
}

}  // namespace memgauge::formats
