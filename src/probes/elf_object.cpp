#include "probes/elf_object.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>

namespace memgauge::probes {
namespace {

#ifdef __aarch64__
constexpr std::array<std::uint64_t, 2> slot_types{R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT};
#else
constexpr std::array<std::uint64_t, 2> slot_types{R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT};
#endif

std::uintptr_t page_size() { return static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE)); }
std::uintptr_t page_of(std::uintptr_t address) { return address & ~(page_size() - 1); }

bool covers(const ElfW(Phdr) & header, std::uintptr_t base, std::uintptr_t address) {
  return header.p_type == PT_LOAD && address - (base + header.p_vaddr) < header.p_memsz;
}

std::uint32_t gnu_hash_of(std::string_view name) {
  std::uint32_t hash = 5381;
  for (const char letter : name) hash = (hash * 33) + static_cast<unsigned char>(letter);
  return hash;
}

}  // namespace

template <class Matches>
std::optional<ElfObject> ElfObject::find(Matches matches) {
  struct Search {
    Matches matches;
    std::optional<ElfObject> found;
  } search{matches, std::nullopt};
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
        auto& state = *static_cast<Search*>(data);
        if (!state.matches(*info)) return 0;
        state.found = ElfObject(*info);
        return 1;
      },
      &search);
  return search.found;
}

std::optional<ElfObject> ElfObject::named(std::string_view file_name) {
  return find([file_name](const dl_phdr_info& info) {
    return std::filesystem::path(info.dlpi_name).filename() == file_name;
  });
}

std::optional<ElfObject> ElfObject::containing(const void* address) {
  return find([address](const dl_phdr_info& info) {
    return std::ranges::any_of(std::span(info.dlpi_phdr, info.dlpi_phnum), [&](const Header& h) {
      return covers(h, info.dlpi_addr, reinterpret_cast<std::uintptr_t>(address));
    });
  });
}

ElfObject::ElfObject(const dl_phdr_info& info)
    : path_(info.dlpi_name), base_(info.dlpi_addr), headers_(info.dlpi_phdr, info.dlpi_phnum) {
  for (const Header& header : headers_) {
    if (header.p_type == PT_DYNAMIC) read_dynamic_section(header);
  }
}

void ElfObject::read_dynamic_section(const Header& header) {
  const auto* const entries = reinterpret_cast<const ElfW(Dyn)*>(base_ + header.p_vaddr);
  const auto value = [entries](std::int64_t tag) -> std::uintptr_t {
    for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  };
  // Whether the loader has already added the base depends on the loader.
  const auto table = [&](std::int64_t tag) {
    const std::uintptr_t address = value(tag);
    return reinterpret_cast<const void*>(address != 0 && address < base_ ? address + base_
                                                                         : address);
  };
  symbols_ = static_cast<const Symbol*>(table(DT_SYMTAB));
  names_ = static_cast<const char*>(table(DT_STRTAB));
  gnu_hash_ = static_cast<const std::uint32_t*>(table(DT_GNU_HASH));
  classic_hash_ = static_cast<const std::uint32_t*>(table(DT_HASH));
  call_relocations_ = {static_cast<const Relocation*>(table(DT_JMPREL)),
                       value(DT_PLTRELSZ) / sizeof(Relocation)};
  data_relocations_ = std::span(static_cast<const Relocation*>(table(DT_RELA)),
                                value(DT_RELASZ) / sizeof(Relocation))
                          .subspan(value(DT_RELACOUNT));
}

/// Zero if absent. PyTorch's libraries define 100,000 symbols, so the hash table matters; it
/// leaves out the imported ones, which come first.
std::uint32_t ElfObject::symbol_index(std::string_view symbol) const {
  const auto is_it = [&](std::uint32_t i) { return symbol == names_ + symbols_[i].st_name; };
  const std::uint32_t* const sizes = gnu_hash_ != nullptr ? gnu_hash_ : classic_hash_;
  if (sizes == nullptr) return 0;
  const std::uint32_t unhashed = sizes[1];
  for (std::uint32_t i = 1; i < unhashed; ++i) {
    if (is_it(i)) return i;
  }
  if (gnu_hash_ == nullptr || gnu_hash_[0] == 0) return 0;
  const std::uint32_t* const buckets = gnu_hash_ + 4 + (std::size_t{2} * gnu_hash_[2]);
  const std::uint32_t* const chains = buckets + gnu_hash_[0];
  for (std::uint32_t i = buckets[gnu_hash_of(symbol) % gnu_hash_[0]]; i >= unhashed; ++i) {
    if (is_it(i)) return i;
    if ((chains[i - unhashed] & 1U) != 0) break;
  }
  return 0;
}

std::span<std::byte> ElfObject::definition(std::string_view symbol) const {
  const std::uint32_t index = symbol_index(symbol);
  if (index == 0 || symbols_[index].st_shndx == SHN_UNDEF) return {};
  return {reinterpret_cast<std::byte*>(base_ + symbols_[index].st_value), symbols_[index].st_size};
}

void ElfObject::for_each_call(const std::function<void(const char*, void**)>& visit) const {
  for (const auto relocations : {call_relocations_, data_relocations_}) {
    for (const Relocation& relocation : relocations) {
      const Symbol& symbol = symbols_[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx == SHN_UNDEF &&
          std::ranges::count(slot_types, ELF64_R_TYPE(relocation.r_info)) > 0) {
        visit(names_ + symbol.st_name, reinterpret_cast<void**>(base_ + relocation.r_offset));
      }
    }
  }
}

std::vector<void**> ElfObject::slots(std::string_view symbol) const {
  std::vector<void**> found;
  const std::uint32_t index = symbol_index(symbol);
  if (index == 0) return found;
  for (const auto relocations : {call_relocations_, data_relocations_}) {
    for (const Relocation& relocation : relocations) {
      if (ELF64_R_SYM(relocation.r_info) == index &&
          std::ranges::count(slot_types, ELF64_R_TYPE(relocation.r_info)) > 0) {
        found.push_back(reinterpret_cast<void**>(base_ + relocation.r_offset));
      }
    }
  }
  return found;
}

/// A slot cannot be trusted for this: until its first call it points at the lazy binder.
void* ElfObject::resolve_address(const std::string& symbol) const {
  for (const char* scope : {static_cast<const char*>(nullptr), path_.c_str()}) {
    void* const handle = ::dlopen(scope, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    void* const address = ::dlsym(handle, symbol.c_str());
    ::dlclose(handle);
    if (address != nullptr) return address;
  }
  return nullptr;
}

std::optional<int> ElfObject::protection_at(std::uintptr_t address) const {
  std::optional<int> protection;
  for (const Header& header : headers_) {
    const std::uintptr_t start = base_ + header.p_vaddr;
    if (header.p_type == PT_GNU_RELRO && address >= page_of(start) &&
        address < page_of(start + header.p_memsz)) {
      return PROT_READ;
    }
    if (covers(header, base_, address)) {
      protection = PROT_READ | ((header.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                   ((header.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    }
  }
  return protection;
}

bool ElfObject::overwrite(void** slot, void* value) const {
  const auto address = reinterpret_cast<std::uintptr_t>(slot);
  const std::optional<int> protection = protection_at(address);
  if (!protection) return false;
  void* const page = reinterpret_cast<void*>(page_of(address));
  const bool locked = (*protection & PROT_WRITE) == 0;
  if (locked && ::mprotect(page, page_size(), *protection | PROT_WRITE) != 0) return false;
  std::atomic_ref(*slot).store(value, std::memory_order_release);
  if (locked) ::mprotect(page, page_size(), *protection);
  return true;
}

}  // namespace memgauge::probes
