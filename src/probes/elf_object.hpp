#pragma once

#include <link.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace memgauge::probes {

/// A loaded shared library or executable, whose symbols can be read and redirected by name.
class ElfObject {
 public:
  static std::optional<ElfObject> named(std::string_view file_name);
  static std::optional<ElfObject> containing(const void* address);

  /// The bytes of a symbol that this object defines. Empty if it defines none.
  [[nodiscard]] std::span<std::byte> definition(std::string_view symbol) const;

  /// What this object's calls to `symbol` reach, preloaded libraries included.
  template <class Function>
  [[nodiscard]] Function* resolve(const std::string& symbol) const {
    return reinterpret_cast<Function*>(resolve_address(symbol));
  }

  /// Sends this object's calls to `symbol` to `hook`, after storing their target in `original`.
  /// False if it makes no such call.
  template <class Function>
  bool redirect(const std::string& symbol, Function* hook, Function*& original) const {
    const std::vector<void**> found = slots(symbol);
    Function* const target = found.empty() ? nullptr : resolve<Function>(symbol);
    if (target == nullptr) return false;
    original = target;
    bool written = true;
    for (void** slot : found) written = overwrite(slot, reinterpret_cast<void*>(hook)) && written;
    return written;
  }

  /// Calls `visit(symbol, slot)` for each function that it imports.
  void for_each_call(const std::function<void(const char*, void**)>& visit) const;

  /// Writes a pointer inside this object, even where the loader made it read-only.
  bool overwrite(void** slot, void* value) const;

 private:
  using Symbol = ElfW(Sym);
  using Relocation = ElfW(Rela);
  using Header = ElfW(Phdr);

  explicit ElfObject(const dl_phdr_info& info);
  template <class Matches>
  static std::optional<ElfObject> find(Matches matches);

  void read_dynamic_section(const Header& header);
  [[nodiscard]] std::uint32_t symbol_index(std::string_view symbol) const;
  [[nodiscard]] std::vector<void**> slots(std::string_view symbol) const;
  [[nodiscard]] void* resolve_address(const std::string& symbol) const;
  [[nodiscard]] std::optional<int> protection_at(std::uintptr_t address) const;

  std::string path_;
  std::uintptr_t base_ = 0;
  std::span<const Header> headers_;
  const Symbol* symbols_ = nullptr;
  const char* names_ = nullptr;
  const std::uint32_t* gnu_hash_ = nullptr;
  const std::uint32_t* classic_hash_ = nullptr;
  std::span<const Relocation> data_relocations_;
  std::span<const Relocation> call_relocations_;
};

}  // namespace memgauge::probes
