#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "core/queue/format.h"

namespace culvert::queue {

// Reads a queue's pages without SQLite, which cannot reach the rows below a damaged page of its tree. It trusts nothing
// that it reads, and takes what it cannot read for zeros. See https://sqlite.org/fileformat2.html.
class PageReader {
 public:
  using PageNumber = uint32_t;  // from 1

  struct Header {
    bool is_sqlite = false;
    uint32_t user_version = 0;
    uint32_t application_id = 0;
  };

  struct Cell {
    Position position = 0;
    uint64_t body_size = 0;
    std::string body{};  // as much as could be read
    std::vector<PageNumber> overflow{};
  };

  // Pages that were committed to the write-ahead log `wal`, if there is one, replace those of `file`.
  explicit PageReader(int file, const std::filesystem::path& wal = {});

  bool is_empty() const { return page_count_ == 0; }
  Header header() const;
  std::optional<Ledger> ledger() const;
  // Those after the ledger, less the free ones, which may still hold rows that were removed.
  std::vector<PageNumber> used_pages() const;
  // Empty unless the page is a leaf of a table.
  std::vector<Cell> cells(PageNumber number) const;

 private:
  void index_wal();
  std::string page(PageNumber number) const;
  std::optional<Cell> read_cell(Bytes bytes) const;

  int file_;
  Descriptor wal_;
  std::map<PageNumber, off_t> in_wal_;
  PageNumber page_count_ = 0;
};

}  // namespace culvert::queue
