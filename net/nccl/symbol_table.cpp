#include "ringfault/net/nccl/symbol_table.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <fstream>
#include <vector>

namespace ringfault::nccl {
namespace {

// Empty if the file ends too early.
template <class Record>
std::vector<Record> read_records(std::ifstream& file, std::uint64_t offset, std::uint64_t bytes) {
  std::vector<Record> records(bytes / sizeof(Record));
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(records.data()),
            static_cast<std::streamsize>(records.size() * sizeof(Record)));
  return file ? records : std::vector<Record>();
}

}  // namespace

SymbolTable::SymbolTable(const void* address) {
  Dl_info library{};
  if (dladdr(address, &library) == 0) return;
  path_ = library.dli_fname;
  // The loader has mapped the file's header, but not its sections.
  const auto& header = *static_cast<const Elf64_Ehdr*>(library.dli_fbase);
  char* origin = header.e_type == ET_DYN ? static_cast<char*>(library.dli_fbase) : nullptr;
  std::ifstream file(path_, std::ios::binary);
  // A file that was replaced after it was loaded has other addresses.
  const auto stored = read_records<Elf64_Ehdr>(file, 0, sizeof header);
  if (stored.empty() || stored.front().e_shoff != header.e_shoff) return;
  const auto sections =
      read_records<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    const Elf64_Shdr& strings = sections.at(section.sh_link);
    const auto names = read_records<char>(file, strings.sh_offset, strings.sh_size);
    for (const auto& symbol : read_records<Elf64_Sym>(file, section.sh_offset, section.sh_size)) {
      if (symbol.st_shndx != SHN_UNDEF)
        addresses_.emplace(&names.at(symbol.st_name), origin + symbol.st_value);
    }
  }
}

void* SymbolTable::find(std::string_view name) const {
  const auto found = addresses_.find(name);
  return found == addresses_.end() ? nullptr : found->second;
}

}  // namespace ringfault::nccl
