# Writes OUTPUT, the source of page_files(), from the list FILES. Run with `cmake -P`.
set(type.css text/css)
set(type.html text/html)
set(type.js text/javascript)
set(type.svg image/svg+xml)

foreach(file IN LISTS FILES)
  cmake_path(GET file FILENAME name)
  cmake_path(GET file EXTENSION extension)
  file(READ "${file}" content)
  string(APPEND entries "{\"${name}\", \"${type${extension}}; charset=utf-8\", R\"page_file(${content})page_file\"},\n")
endforeach()

file(WRITE "${OUTPUT}" "#include \"daemon/http/page_files.h\"

std::span<const culvert::admin::PageFile> culvert::admin::page_files() {
  static const PageFile kFiles[] = {\n${entries}};
  return kFiles;
}
")
