#include "ringfault/python/native/faults/settings.hpp"

#include "ringfault/core/error.hpp"

namespace ringfault::python {

Settings::Settings(const std::optional<std::string>& path, const std::optional<std::string>& text,
                   std::vector<std::string> changes)
    : path_(path.value_or("text")), text_(text.value_or("")), changes_(std::move(changes)) {
  if (path && text) throw InputError("give a settings file or `text`, not both");
  if (path) text_ = Document::text_of(*path);
}

Document Settings::document() const {
  Document document = Document::parse(text_, path_);
  for (const std::string& change : changes_) document.set(change, "the change");
  return document;
}

void finish_reading(Document& document, Reader reader) {
  const Table root = document.root();
  root.forbid("links", "a PyTorch job's links are not ringfault's to degrade");
  std::vector<std::string> notes;
  ringfault::finish_reading(document, reader, notes);
}

}  // namespace ringfault::python
