// `readdir` for folders that the overlay has changed. Others are left to libc.
#include "preload/file_guard/listing.hpp"

#include <cstddef>
#include <cstdlib>

#include "preload/file_guard/overlay.hpp"

namespace memgauge::file_guard {
namespace {

struct Listing {
  std::atomic<DIR*> stream{nullptr};
  dirent64* entries = nullptr;
  std::size_t count = 0;
  std::size_t next = 0;
};

/// Without a lock, which another thread could hold across a fork.
constinit std::array<Listing, 1024> listings{};
constinit std::atomic<std::size_t> slots_used{0};

Listing* listing_of(DIR* stream) {
  for (std::size_t i = 0; i < slots_used; ++i) {
    if (listings[i].stream == stream) return &listings[i];
  }
  return nullptr;
}

Listing* claim_slot(DIR* stream) {
  for (std::size_t i = 0; i < listings.size(); ++i) {
    DIR* unclaimed = nullptr;
    if (!listings[i].stream.compare_exchange_strong(unclaimed, stream)) continue;
    for (std::size_t used = slots_used;
         used <= i && !slots_used.compare_exchange_weak(used, i + 1);) {
    }
    return &listings[i];
  }
  return nullptr;
}

void add(Listing& listing, std::string_view name, ino64_t inode, unsigned char type) {
  const bool is_full = (listing.count & (listing.count - 1)) == 0;
  if (is_full) {
    void* const grown = std::realloc(listing.entries, ((2 * listing.count) + 1) * sizeof(dirent64));
    if (grown == nullptr) return;
    listing.entries = static_cast<dirent64*>(grown);
  }
  dirent64& entry = listing.entries[listing.count++];
  entry = {inode, static_cast<off64_t>(listing.count), sizeof entry, type, {}};
  std::memcpy(entry.d_name, name.data(), name.size());
}

void forget(DIR* stream) {
  Listing* const listing = stream == nullptr ? nullptr : listing_of(stream);
  if (listing == nullptr) return;
  std::free(listing->entries);
  listing->entries = nullptr;
  listing->count = listing->next = 0;
  listing->stream = nullptr;
}

DIR* take_stock(DIR* stream) {
  if (stream == nullptr || !is_guarding()) return stream;
  const Place folder(::dirfd(stream), ".", true);
  Listing* const listing = folder.layer == Place::Layer::overlay ? claim_slot(stream) : nullptr;
  if (listing == nullptr) return stream;
  const int error_before = errno;
  add(*listing, ".", 1, DT_DIR);
  add(*listing, "..", 1, DT_DIR);
  for_each_name(folder, [listing](const dirent64& entry) {
    // A link may be a mark that stands for a file.
    add(*listing, entry.d_name, entry.d_ino,
        entry.d_type == DT_LNK ? static_cast<unsigned char>(DT_UNKNOWN) : entry.d_type);
  });
  errno = error_before;
  return stream;
}

}  // namespace

REPLACES(DIR*, opendir, const char* path) {
  return Target(AT_FDCWD, path, Target::Intent::read).run([](int /*folder*/, const char* real) {
    return take_stock(ORIGINAL(opendir)(real));
  });
}

REPLACES(DIR*, fdopendir, int descriptor) { return take_stock(ORIGINAL(fdopendir)(descriptor)); }

REPLACES(dirent64*, readdir64, DIR* stream) {
  Listing* const listing = listing_of(stream);
  if (listing == nullptr) return ORIGINAL(readdir64)(stream);
  return listing->next < listing->count ? &listing->entries[listing->next++] : nullptr;
}

REPLACES(dirent64*, readdir, DIR* stream) { return guarded_readdir64(stream); }

REPLACES(void, rewinddir, DIR* stream) {
  ORIGINAL(rewinddir)(stream);
  forget(stream);
  take_stock(stream);
}

REPLACES(int, closedir, DIR* stream) {
  forget(stream);
  return ORIGINAL(closedir)(stream);
}

}  // namespace memgauge::file_guard
